"""Parts of observations that only stored policies have. Nothing new trains with them."""

// Unpacks the page's data, and fills the sections `maps` and `player` from it.
//
// body    The robot's corners, and the radius that they are grown by.
// scenes  The shapes of each `Scene`, if it has any, and a mark for each failure in it.
// clips   Each has a title, a cause, and steps as `Snapshot.for_page` gives them. An evaluation's
//         also names its scene, and has any `Sightings`. A bag's has its events.
//
// A number that is not known is null.

async function unpacked(text) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).json();
}

unpacked(document.getElementById("data").textContent).then((data) => {
  const [maps, stage] = [".maps", ".player"].map((name) => document.querySelector(name));
  const player = stage && new Player(stage, data);
  if (maps) {
    showMaps(maps, data, (number) => {
      player.open(number);
      stage.scrollIntoView();
    });
  }
  document.body.classList.add("ready");
});

// The maps of where things went wrong: one for each scene, with a mark for each failure.

const MOST_MAPS = 12;
const TRAIL = ["━", "driven", "the way there"];
const KINDS = {
  drove_into: ["scan", "drove into a person"],
  collision: ["sent", "touched something"],
  timeout: ["track", "gave up or ran out of time"],
  walked_into: ["mover", "was walked into"],
};

/** Return the middle and the size of all that a map must show, in metres. */
function extentOf(scene, clips) {
  const places = scene.marks.map((mark) => mark.place);
  places.push(...clips.flatMap((clip) => clip.steps.map((step) => step.pose)));
  if (scene.bounds) places.push(scene.bounds.slice(0, 2), scene.bounds.slice(2));
  const margin = scene.bounds ? 0.6 : 6;
  const spans = [0, 1].map((axis) => {
    const values = places.map((place) => place[axis]);
    return [Math.min(...values), Math.max(...values)];
  });
  return {
    centre: spans.map(([low, high]) => (low + high) / 2),
    size: spans.map(([low, high]) => high - low + margin),
  };
}

/** Fill a section with the maps. `play` is called with the index of a clip whose mark is clicked. */
function showMaps(section, data, play) {
  const marks = data.scenes.flatMap((scene) => scene.marks);
  const drivers = [...new Set(marks.map((mark) => mark.driver))];
  const kinds = Object.keys(KINDS).filter((kind) => marks.some((mark) => mark.kind === kind));
  const numbered = drivers.length > 1 ? drivers.map((name, k) => [`${k + 1}`, "text", name]) : [];
  const plans = element("div", { className: "plans" });
  const scope = data.scenes.length > 1 ? "These are the worlds of the worst episodes. " : "";
  section.append(
    element("p", {}, `${scope}Click a ringed mark to play it.`),
    legend([...kinds.map((kind) => ["●", ...KINDS[kind]]), TRAIL, ...numbered]),
    plans,
  );

  const drawings = data.scenes.slice(0, MOST_MAPS).map((scene, index) => {
    const clips = data.clips.filter((clip) => clip.scene === index);
    const { centre, size } = extentOf(scene, clips);
    const aspect = data.scenes.length > 1 ? 1 : Math.min(Math.max(size[0] / size[1], 1.5), 3);
    const widthM = Math.max(size[0], size[1] * aspect);
    const canvas = element("canvas", { style: `aspect-ratio: ${aspect}` });
    const plan = element("div", { className: "plan" }, canvas);
    for (const mark of scene.marks) {
      const isPlayed = mark.clip !== null;
      const dot = element(isPlayed ? "button" : "span", { className: "mark" });
      dot.title = `${mark.driver}, ${mark.title}: ${mark.cause}`;
      dot.textContent = numbered.length ? drivers.indexOf(mark.driver) + 1 : "";
      dot.style.background = colour(KINDS[mark.kind][0]);
      dot.style.left = `${50 + (100 * (mark.place[0] - centre[0])) / widthM}%`;
      dot.style.top = `${50 - (100 * aspect * (mark.place[1] - centre[1])) / widthM}%`;
      if (isPlayed) dot.onclick = () => play(mark.clip);
      plan.append(dot);
    }
    const caption = data.scenes.length > 1 ? clips[0].title : "";
    plans.append(element("figure", {}, plan, element("figcaption", { className: "note" }, caption)));
    return () => {
      const floor = new Floor(canvas, centre, widthM);
      floor.backdrop(scene, clips);
      for (const clip of clips) {
        const trail = floor.path(clip.steps.map((step) => step.pose));
        floor.stroke(trail, "driven", { width: 1.5 });
      }
      floor.scaleBar();
    };
  });
  new ResizeObserver(() => drawings.forEach((draw) => draw())).observe(plans);
}

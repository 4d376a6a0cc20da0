// A clip's speeds and turn rates over time, above a lane for each thing that comes and goes.

const LEFT_PX = 44;
const LANE_PX = 20;

/** Return a clip's lanes, each as a text, a colour's name, and a flag for each step. */
function lanesOf(clip) {
  const lanes = [];
  if (clip.person) {
    lanes.push(["the person is in the scan", "scan", clip.is_in_scan]);
    lanes.push(["the person has a track", "track", clip.track.map(isKnown)]);
  }
  const cuts = clip.steps.map((step) => step.is_cut);
  if (!clip.events || cuts.some(Boolean)) lanes.push(["the stop check cuts", "mover", cuts]);
  for (const kind of new Set(clip.events?.map((event) => event[2]))) {
    const flags = clip.steps.map(({ time_s }, k) => {
      const untilS = clip.steps[k + 1]?.time_s ?? Infinity;
      return clip.events.some(([from, to, each]) => each === kind && from < untilS && to >= time_s);
    });
    lanes.push([kind, "scan", flags]);
  }
  return lanes;
}

/** Return the function from a time to its x on a clip's timeline, in pixels. */
function timeScale(canvas, { steps }) {
  const [firstS, lastS] = [steps[0].time_s, steps.at(-1).time_s];
  const pixelsPerS = (canvas.clientWidth - LEFT_PX - 10) / (lastS - firstS || 1);
  return (timeS) => LEFT_PX + (timeS - firstS) * pixelsPerS;
}

/** Draw the driven, asked and sent values of one axis: 0 for the speed, and 1 for the turn rate. */
function drawChart(context, steps, axis, xOf, top, height) {
  const series = [["velocity", "driven", 5], ["asked", "asked", 1.5], ["sent", "sent", 1.5]];
  const values = steps.flatMap((step) => series.map(([key]) => step[key][axis] ?? 0));
  const high = Math.ceil(10 * Math.max(...values, 0.1)) / 10;
  const low = Math.floor(10 * Math.min(...values, 0)) / 10;
  const yOf = (value) => top + 22 + ((high - value) / (high - low)) * (height - 32);
  context.fillStyle = colour("text");
  context.textAlign = "left";
  context.fillText(["speed (m/s)", "turn rate (rad/s)"][axis], LEFT_PX, top + 13);
  context.textAlign = "right";
  for (const value of new Set([low, 0, high])) {
    context.fillStyle = colour("rule");
    context.fillRect(LEFT_PX, yOf(value), xOf(steps.at(-1).time_s) - LEFT_PX, 1);
    context.fillStyle = colour("faint");
    const hidesZero = value !== 0 && Math.abs(yOf(value) - yOf(0)) < 12;
    if (!hidesZero) context.fillText(value.toFixed(1), LEFT_PX - 6, yOf(value) + 4);
  }
  for (const [key, name, width] of series) {
    context.beginPath();
    steps.forEach((step, k) => {
      const point = [xOf(step.time_s), yOf(step[key][axis])];
      if (isKnown(step[key]) && isKnown(steps[k - 1]?.[key])) context.lineTo(...point);
      else context.moveTo(...point);
    });
    Object.assign(context, { strokeStyle: colour(name), lineWidth: width });
    context.stroke();
  }
}

/** Draw a clip's timeline, with a line at the step of this index. */
function drawTimeline(canvas, clip, index) {
  const [context, xOf, lanes] = [cleared(canvas), timeScale(canvas, clip), lanesOf(clip)];
  const { steps } = clip;
  const [firstS, lastS, bottom] = [steps[0].time_s, steps.at(-1).time_s, canvas.clientHeight - 18];
  const chartPx = (bottom - LANE_PX * lanes.length) / 2;
  for (const axis of [0, 1]) drawChart(context, steps, axis, xOf, axis * chartPx, chartPx);

  context.textAlign = "left";
  lanes.forEach(([text, name, flags], lane) => {
    const top = 2 * chartPx + lane * LANE_PX;
    context.fillStyle = colour("panel");
    context.fillRect(LEFT_PX, top, xOf(lastS) - LEFT_PX, LANE_PX - 3);
    const bars = new Path2D();
    steps.forEach((step, k) => {
      const [from, to] = [steps[k - 1] ?? step, steps[k + 1] ?? step].map(
        (other) => xOf((other.time_s + step.time_s) / 2),
      );
      if (flags[k]) bars.rect(from, top, to - from, LANE_PX - 3);
    });
    Object.assign(context, { fillStyle: colour(name), globalAlpha: 0.35 });
    context.fill(bars);
    Object.assign(context, { fillStyle: colour("text"), globalAlpha: 1 });
    context.fillText(text, LEFT_PX + 4, top + 13);
  });

  Object.assign(context, { fillStyle: colour("faint"), textAlign: "center" });
  const everyS = Math.max(Math.ceil((lastS - firstS) / 8), 1);
  for (let timeS = Math.ceil(firstS); timeS <= lastS; timeS += everyS) {
    context.fillText(`${timeS} s`, xOf(timeS), bottom + 12);
  }
  context.fillStyle = colour("robot");
  context.fillRect(xOf(steps[index].time_s) - 1, 18, 2, bottom - 20);
}

// Plays a clip: the floor around the robot, its timeline, and what it knew and did at each step.

const COURSE_S = 1; // Courses and commands are drawn this far ahead.
const DECIDED_S = 1; // A contact's clip opens this long before it, when it could yet be avoided.
const WIDTHS_M = [4, 7, 12, 25];
const SMALL_ROBOT_M = 0.2; // A robot that fits in this radius is first shown in the narrowest view.

/** Return the places that holding a command [m/s, rad/s] leads through. */
function arcOf(pose, [speed, turnRate]) {
  return Array.from({ length: 11 }, (_, k) => {
    const [timeS, half] = [(COURSE_S * k) / 10, (turnRate * COURSE_S * k) / 20];
    const chord = speed * timeS * (half ? Math.sin(half) / half : 1);
    return fromLocal(pose, [chord * Math.cos(half), chord * Math.sin(half)]);
  });
}

const courseOf = ([x, y, vx, vy]) => [[x, y], [x + COURSE_S * vx, y + COURSE_S * vy]];

function drawStep(canvas, data, clip, index, widthM) {
  const [step, scene] = [clip.steps[index], data.scenes[clip.scene]];
  const floor = new Floor(canvas, step.pose, widthM);
  floor.backdrop(scene, [clip]);
  floor.movers(clip.movers, clip.clock_s + step.time_s);
  floor.stroke(floor.path(step.plan), "goal", { alpha: 0.7 });
  if (isKnown(step.goal)) {
    floor.fill(floor.circle(step.goal, 0.15), "goal");
    floor.stroke(floor.circle(step.subgoal, 0.08), "goal");
  }
  const trail = clip.steps.map((each) => each.pose);
  floor.stroke(floor.path(trail.slice(0, index + 1)), "driven", { width: 3 });
  floor.stroke(floor.path(trail.slice(index)), "driven", { width: 3, dash: [3, 4] });
  for (const person of step.people) {
    floor.fill(floor.circle(person, person[4]), "person", 0.75);
    floor.stroke(floor.path(courseOf(person)), "person", { width: 3 });
  }
  if (isKnown(clip.person?.[index])) {
    const way = clip.person.filter(isKnown);
    floor.dots(way, "sent", 2, 0.6);
    floor.stroke(floor.circle(clip.person[index], clip.person[index][4]), "sent");
  }
  floor.dots(step.points, "scan", 3);
  for (const track of step.tracks) {
    const course = courseOf(track);
    floor.stroke(floor.circle(track, track[4]), "track");
    floor.stroke(floor.path(course), "track", { dash: [5, 3] });
    floor.stroke(floor.circle(course[1], track[4]), "track", { width: 1, dash: [3, 3], alpha: 0.6 });
  }
  floor.robot(data.body, step.pose);
  for (const [key, width] of [["asked", 5], ["sent", 2.5]]) {
    if (isKnown(step[key])) floor.stroke(floor.path(arcOf(step.pose, step[key])), key, { width });
  }
  floor.scaleBar();
}

const askerOf = (clip) => (clip.replayed?.length ? `${clip.replayed[0]} would ask` : "driver asked");

/** Return the entries of a clip's legend, for only what it shows. */
function keysOf(clip) {
  const has = (key) => clip.steps.some((step) => step[key].length && step[key][0] !== null);
  return [
    [true, "●", "robot", "robot"],
    [true, "▪", "scan", "scan"],
    [has("people"), "●", "person", "true people"],
    [clip.person, "○ ···", "sent", "the one it touched"],
    [has("tracks"), "○", "track", `tracks, and their course for ${COURSE_S} s`],
    [has("plan"), "━", "goal", "plan"],
    [has("goal"), "● ○", "goal", "goal, sub-goal"],
    [has("asked"), "━", "asked", askerOf(clip)],
    [has("sent"), "━", "sent", "sent"],
    [has("velocity"), "━", "driven", "driven"],
  ].flatMap(([isShown, ...entry]) => (isShown ? [entry] : []));
}

/** Say how far a track's course ends from where a person's true velocity leads. */
function missOf(track, person) {
  const [[x, y], [trueX, trueY]] = [track, person].map((state) => courseOf(state)[1]);
  return `${Math.hypot(x - trueX, y - trueY).toFixed(1)} m off after ${COURSE_S} s`;
}

/** Return the rows of the table of one step. */
function readingsOf(clip, index) {
  const step = clip.steps[index];
  const motion = (values) =>
    isKnown(values) ? `${values[0].toFixed(2)} m/s, ${values[1].toFixed(2)} rad/s` : "-";
  const rows = [
    [askerOf(clip), motion(step.asked)],
    ["sent", motion(step.sent) + (step.is_cut ? ", cut by the stop check" : "")],
    ["driven", motion(step.velocity)],
  ];
  if (clip.person) {
    const [person, track] = [clip.person[index], clip.track[index]];
    const pace = (state) => `${Math.hypot(state[2], state[3]).toFixed(1)} m/s`;
    const known = clip.is_in_scan[index] ? "none, though they are in the scan" : "none; hidden";
    const awayM = Math.hypot(person[0] - step.pose[0], person[1] - step.pose[1]);
    rows.push(["the person", isKnown(person) ? `${awayM.toFixed(1)} m away, at ${pace(person)}` : "-"]);
    rows.push(["their track", isKnown(track) ? `at ${pace(track)}, ${missOf(track, person)}` : known]);
  }
  return rows;
}

class Player {
  constructor(section, data) {
    this.data = data;
    const options = data.clips.map((clip) => {
      const text = `${clip.driver ? `${clip.driver}, ` : ""}${clip.title}: ${clip.cause}`;
      return element("option", {}, text);
    });
    this.choice = element("select", { ariaLabel: "Episode" }, ...options);
    this.zoom = element("select", { ariaLabel: "Width of the view" });
    this.zoom.append(...WIDTHS_M.map((width) => element("option", { value: width }, `${width} m`)));
    const [corners, radius] = data.body;
    const reachM = radius + Math.max(...corners.map((corner) => Math.hypot(...corner)));
    this.zoom.selectedIndex = reachM < SMALL_ROBOT_M ? 0 : 1;
    this.heading = element("div");
    this.floor = element("canvas", { className: "floor" });
    this.timeline = element("canvas", { className: "timeline" });
    this.now = element("table", { className: "now" });
    this.button = element("button", {}, "Play");
    this.slider = element("input", { type: "range", ariaLabel: "Time" });
    this.time = element("output");
    this.keys = element("div");
    const side = element("div", {}, this.timeline, this.now);
    section.append(
      element("div", { className: "choice" }, this.choice),
      this.heading,
      element("div", { className: "controls" }, this.button, this.slider, this.time, this.zoom),
      element("div", { className: "stage" }, this.floor, side),
      this.keys,
    );

    this.choice.onchange = () => this.open(this.choice.selectedIndex);
    this.slider.oninput = () => this.seek(this.index);
    this.zoom.onchange = () => this.draw();
    this.button.onclick = () => (this.timer ? this.seek(this.index) : this.play());
    this.timeline.onpointerdown = this.timeline.onpointermove = (event) => {
      const xOf = timeScale(this.timeline, this.clip);
      if (event.buttons) this.seek(this.nearest((step) => xOf(step.time_s) - event.offsetX));
    };
    this.open(0);
    new ResizeObserver(() => this.draw()).observe(section);
  }

  get index() {
    return this.slider.valueAsNumber;
  }

  /** Return the index of the step for which a function is nearest to zero. */
  nearest(offset) {
    const sizes = this.clip.steps.map((step) => Math.abs(offset(step)));
    return sizes.indexOf(Math.min(...sizes));
  }

  open(number) {
    const clip = (this.clip = this.data.clips[number]);
    const lastS = clip.steps.at(-1).time_s;
    const isContact = typeof clip.contact_mps === "number";
    let ending = clip.kind ? `The episode ended at ${lastS.toFixed(1)} s` : "";
    if (isContact) ending += `, with the robot at ${clip.contact_mps.toFixed(2)} m/s`;
    this.choice.selectedIndex = number;
    this.heading.replaceChildren(
      element("h3", {}, clip.cause),
      element("p", { className: "note" }, ending && `${ending}.`),
    );
    this.keys.replaceChildren(legend(keysOf(clip)));
    this.slider.max = clip.steps.length - 1;
    const atS = clip.at_s ?? lastS - (isContact ? DECIDED_S : 0);
    this.seek(this.nearest((step) => step.time_s - atS));
  }

  /** Stop playing, and show the step of this index. */
  seek(index) {
    clearTimeout(this.timer);
    this.timer = null;
    this.button.textContent = "Play";
    this.slider.value = index;
    this.draw();
  }

  play() {
    const { steps } = this.clip;
    if (this.index === steps.length - 1) this.seek(0);
    const waitS = Math.min((steps[this.index + 1]?.time_s ?? 0) - steps[this.index].time_s, 1);
    this.button.textContent = "Pause";
    this.timer = setTimeout(() => {
      this.seek(this.index + 1);
      if (this.index < steps.length - 1) this.play();
    }, 1000 * waitS);
  }

  draw() {
    const { clip, index } = this;
    this.time.value = `${clip.steps[index].time_s.toFixed(1)} s`;
    drawStep(this.floor, this.data, clip, index, Number(this.zoom.value));
    drawTimeline(this.timeline, clip, index);
    const rows = readingsOf(clip, index).map((cells) =>
      element("tr", {}, ...cells.map((cell) => element("td", {}, cell))),
    );
    this.now.replaceChildren(...rows);
  }
}

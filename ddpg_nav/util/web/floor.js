// Small helpers, and the drawing of a floor from above.

const palette = getComputedStyle(document.documentElement);
const colour = (name) => palette.getPropertyValue(`--${name}`).trim();
const isKnown = (values) => Boolean(values) && values[0] !== null;
const SEEN = 1; // The flag of a shape that the lidar sees.

/** Make an element. Strings among the children become text, and never markup. */
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Make a legend of entries, each of which is a symbol, a colour's name and a text. */
function legend(entries) {
  const items = entries.map(([symbol, name, text]) =>
    element("span", {}, element("b", { style: `color: ${colour(name)}` }, symbol), text),
  );
  return element("div", { className: "legend" }, ...items);
}

/** Clear a canvas, and return its context, which draws in CSS pixels and is sharp on any screen. */
function cleared(canvas) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = "12px system-ui, sans-serif";
  context.lineJoin = "round";
  return context;
}

/** Return a point [ahead, left] that is seen from a pose, in the frame of that pose. */
function fromLocal([x, y, yaw], [ahead, left]) {
  const [cos, sin] = [Math.cos(yaw), Math.sin(yaw)];
  return [x + cos * ahead - sin * left, y + sin * ahead + cos * left];
}

/** A view of the floor on a canvas. Places and radii are in metres, and widths in pixels. */
class Floor {
  constructor(canvas, centre, widthM) {
    this.context = cleared(canvas);
    this.size = [canvas.clientWidth, canvas.clientHeight];
    this.centre = centre;
    this.scale = canvas.clientWidth / widthM;
  }

  pixel([x, y]) {
    return [
      this.size[0] / 2 + (x - this.centre[0]) * this.scale,
      this.size[1] / 2 - (y - this.centre[1]) * this.scale,
    ];
  }

  path(points) {
    const path = new Path2D();
    for (const point of points) path.lineTo(...this.pixel(point));
    return path;
  }

  circle(centre, radiusM) {
    const path = new Path2D();
    path.arc(...this.pixel(centre), Math.max(radiusM * this.scale, 1), 0, 2 * Math.PI);
    return path;
  }

  fill(path, name, alpha = 1) {
    Object.assign(this.context, { fillStyle: colour(name), globalAlpha: alpha });
    this.context.fill(path);
  }

  stroke(path, name, { width = 2, dash = [], alpha = 1 } = {}) {
    Object.assign(this.context, { strokeStyle: colour(name), lineWidth: width, globalAlpha: alpha });
    this.context.setLineDash(dash);
    this.context.stroke(path);
  }

  dots(points, name, size, alpha = 1) {
    Object.assign(this.context, { fillStyle: colour(name), globalAlpha: alpha });
    for (const [x, y] of points.map((point) => this.pixel(point))) {
      this.context.fillRect(x - size / 2, y - size / 2, size, size);
    }
  }

  /** Draw a scene's shapes. Where there is none, all the scans of some clips stand in for it. */
  backdrop(scene, clips) {
    if (!scene?.polygons) {
      for (const step of clips.flatMap((clip) => clip.steps)) {
        if (isKnown(step.velocity)) this.dots(step.points, "unseen", 1.5, 0.5); // It has odometry.
      }
      return;
    }
    for (const [seen, name] of [[0, "unseen"], [SEEN, "wall"]]) {
      const all = new Path2D(); // In one path, a clockwise ring cuts a hole in another.
      for (const [corners, flags] of scene.polygons) {
        if ((flags & SEEN) === seen) all.addPath(this.path(corners));
      }
      this.fill(all, name);
      for (const [x, y, radius, flags] of scene.circles) {
        if ((flags & SEEN) === seen) this.fill(this.circle([x, y], radius), name);
      }
    }
  }

  /** Draw a scene's moving obstacles, each of which circles about its own centre. */
  movers(movers, clockS) {
    for (const [x, y, radius, , aboutX, aboutY, rate] of movers ?? []) {
      const place = fromLocal([aboutX, aboutY, rate * clockS], [x - aboutX, y - aboutY]);
      this.fill(this.circle(place, radius), "mover");
    }
  }

  /** Draw a body, which is its corners grown by a radius, with a line to its front. */
  robot([corners, radius], pose) {
    const outline = corners.map((corner) => fromLocal(pose, corner));
    const shape = this.path([...outline, outline[0]]);
    this.fill(shape, "robot");
    if (radius) {
      this.stroke(shape, "robot", { width: 2 * radius * this.scale });
      for (const corner of outline) this.fill(this.circle(corner, radius), "robot");
    }
    const nose = Math.max(...corners.map(([ahead]) => ahead)) + radius;
    this.stroke(this.path([pose, fromLocal(pose, [nose, 0])]), "panel");
  }

  /** Draw a bar of a round length in the lower left corner. */
  scaleBar() {
    const metres = 10 ** Math.floor(Math.log10(this.size[0] / this.scale / 3));
    const [context, bottom] = [this.context, this.size[1]];
    Object.assign(context, { fillStyle: "white", globalAlpha: 0.85 });
    context.fillRect(4, bottom - 22, metres * this.scale + 44, 18);
    Object.assign(context, { fillStyle: colour("text"), globalAlpha: 1 });
    context.fillRect(8, bottom - 14, metres * this.scale, 2);
    context.fillText(`${metres} m`, 13 + metres * this.scale, bottom - 9);
  }
}

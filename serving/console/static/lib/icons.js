// Line icons on a grid of 24.

import { svg } from "./dom.js";

const ring = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

const PATHS = {
  overview: "M4 4h7v9H4zM15 4h5v5h-5zM15 13h5v7h-5zM4 17h7v3H4z",
  users: `${ring(12, 8, 4)}M4.5 20.5c.8-3.6 3.7-5.5 7.5-5.5s6.7 1.9 7.5 5.5`,
  features: "M12 3l9 5-9 5-9-5zM3 12.5l9 5 9-5M3 17l9 5 9-5",
  models: "M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9",
  experiments: "M9 3h6M10 3v6L4.5 19a1.3 1.3 0 0 0 1.2 2h12.6a1.3 1.3 0 0 0 1.2-2L14 9V3M7 15h10",
  traffic: "M3 12h4l3-8 4 16 3-8h4",
  search: `${ring(10.5, 10.5, 6.5)}M15.5 15.5L21 21`,
  theme: `${ring(12, 12, 8.5)}M12 3.5v17M12 9l4.5-4M12 14l7-6.5M12 19l8-7.5`,
  key: `${ring(8, 15, 4.5)}M11.5 12L20 3.5M16.5 7l3 3`,
  alert: "M12 4l9.5 16h-19zM12 10v4.5M12 17.3v.2",
  check: `${ring(12, 12, 9)}M8 12.5l3 3 5-6`,
  play: "M8 5v14l11-7z",
  like: "M12 20S3.5 15 3.5 9.2A4.6 4.6 0 0 1 12 7a4.6 4.6 0 0 1 8.5 2.2C20.5 15 12 20 12 20z",
  clock: `${ring(12, 12, 9)}M12 7v5l3 2`,
  arrow: "M5 12h14M13 6l6 6-6 6",
};

export const icon = (name) =>
  svg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));

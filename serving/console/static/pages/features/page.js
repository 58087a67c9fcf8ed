// The features: their catalogue, one of them in detail, or their quality.

import { call } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { count, plural } from "../../lib/format.js";
import { panel } from "../../lib/panel.js";
import { heading, tiles } from "../../lib/parts.js";
import { link } from "../../lib/route.js";
import { auditTile, checkTile, freshnessTile } from "../health.js";
import { catalogue } from "./catalogue.js";
import { feature } from "./feature.js";
import { quality } from "./quality.js";

export function features({ name, tab, ...filters }) {
  const load = async () => {
    const [declared, status, served] = await Promise.all([call("features"), call("status"), call("distributions")]);
    return { ...declared, status, served };
  };
  if (name) return feature(name, load);
  const tabLink = (own, title) =>
    h("a", { href: link("features", { tab: own }), "aria-current": own === tab && "page" }, title);
  return [
    heading("Features", "Each is declared once in feature_repo/, and is the same in training and in serving."),
    panel(() => Promise.all([call("features"), call("status")]), headline, { every: 5, height: 104 }),
    h("nav.tabs", { "aria-label": "Features" }, tabLink(undefined, "Catalogue"), tabLink("quality", "Drift and audit")),
    tab === "quality"
      ? panel(load, quality, { every: 15, height: 480 })
      : panel(load, (data) => catalogue(data, filters), { height: 480 }),
  ];
}

function headline([{ views }, status]) {
  const all = views.flatMap((view) => view.features);
  const services = new Set(all.flatMap((own) => own.services));
  const declared = {
    label: "Features",
    value: count(all.length),
    note: `In ${plural(views.length, "view")} and ${plural(services.size, "service")}`,
  };
  return tiles(declared, freshnessTile(status), auditTile(status), checkTile(status));
}

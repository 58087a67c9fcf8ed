// The tiles that say whether all is well, from the answer to "status".

import { ago } from "../lib/clock.js";
import { compact, plural } from "../lib/format.js";
import { link } from "../lib/route.js";

export const liveTile = ({ live }) => ({
  label: "Live model",
  href: link("models"),
  value: live?.id ?? "None",
  note: live ? [live.ranker ?? "no ranker", " · trained ", ago(live.created_at)] : "Run nextwatch train",
});

export const freshnessTile = ({ written_at: at }) => ({
  label: "Last event stored",
  href: link("traffic"),
  value: at.events == null ? "None" : ago(at.events),
  note: ["Videos ", ago(at.videos), " · users ", ago(at.users)],
});

export const auditTile = ({ audit, audit_at: at }) => ({
  label: "Training–serving skew",
  href: link("features", { tab: "quality" }),
  value: audit?.requests ? plural(audit.mismatches, "mismatch", "mismatches") : "Not audited",
  tone: audit?.requests ? (audit.mismatches ? "bad" : "good") : null,
  note: audit?.requests ? [`In ${compact(audit.values)} values · `, ago(at)] : "Serve, then run nextwatch audit",
});

export function checkTile({ check }) {
  const own = { label: "Data checks", href: link("features", { tab: "quality" }) };
  if (!check) return { ...own, value: "Not checked", note: "Run nextwatch check" };
  const [all, problems] = [
    check.findings.length,
    check.findings.filter(({ severity }) => severity === "problem").length,
  ];
  const [value, tone] = problems
    ? [plural(problems, "problem"), "bad"]
    : all
      ? [plural(all, "warning"), "warning"]
      : ["No findings", "good"];
  return { ...own, value, tone, note: ["Checked ", ago(check.at)] };
}

// Shadow mode: how far the bindings of the cluster's own scheduler agree with what Hostler would have done.

const DISAGREEMENTS_PER_VERDICT = 20;

function showAgreement(totals) {
  const figure = (name, count, isGrave) =>
    el("div", el("dt", name), el(isGrave && count ? "dd.bad" : "dd", number(count), el("span.dim", ` · ${percent(count / totals.judged_count)}`)));
  const figures = el(
    "dl",
    figure("On a node that scores best", totals.best_count),
    figure("Fits, but another scores higher", totals.outscored_count),
    figure("Hostler would refuse it", totals.infeasible_count, true),
  );
  update(
    byId("agreement"),
    totals.judged_count > 0 && figures,
    el(
      "p.dim",
      totals.judged_count ? `Of ${counted(totals.judged_count, "binding")} since the shadow started.` : "No binding has been judged yet.",
      totals.unjudged_count > 0 && ` ${counted(totals.unjudged_count, "binding")} could not be judged.`,
    ),
  );
  const latest = [...Map.groupBy(totals.disagreements, (each) => each.verdict).values()];
  showList("disagreements", latest.flatMap((cases) => cases.slice(0, DISAGREEMENTS_PER_VERDICT)).map(disagreement));
}

function disagreement({ pod, node, verdict, reasons, best_node: best, scores, best_scores: bestScores }) {
  const gaps = Object.keys(bestScores).filter((plugin) => bestScores[plugin] !== scores[plugin]);
  const opinions = {
    infeasible: () => [el("b.bad", "Hostler would refuse that node. "), sentence(reasons.join("; "))],
    unjudged: () => ["Not judged. ", sentence(reasons.join("; "))],
    outscored: () => [
      ["Hostler prefers ", link("node", best), `, by ${number(sum(Object.values(bestScores)))} to ${number(sum(Object.values(scores)))}`],
      el("span.dim", gaps.map((plugin) => ` · ${plugin} ${bestScores[plugin]} to ${scores[plugin]}`)),
    ],
  };
  return el("div.box", el("p", link("pod", pod), " was bound to ", link("node", node), "."), el("p", opinions[verdict]()));
}

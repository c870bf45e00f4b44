// The queues of a profile such as batch: what each uses, what it is guaranteed, and which jobs wait in it.

const MAX_QUEUES = 200;
const WAITS_FOR = {
  quota: "quota",
  room: "room",
  turn: "an earlier job",
  reservation: "reserved room",
  members: "the rest of a gang",
  preemption: "victims to leave",
  declaration: "a mistake in its declaration to be mended",
};

/** Only the leader lines jobs up. */
function showQueues({ queues }, role) {
  const waitingCount = (queue) => sum(Object.values(queue.waiting));
  const shown = queues.filter((queue) => queue.name || waitingCount(queue));
  const hasProfiles = new Set(shown.map((queue) => queue.profile)).size > 1;
  if (shown.length > MAX_QUEUES) shown.sort((a, b) => waitingCount(b) - waitingCount(a));
  const boxes = shown.slice(0, MAX_QUEUES).map((queue) =>
    el(
      "div.box",
      el("p", el("b", queue.name || "In no queue"), queue.parent && el("span.dim", ` · in ${queue.parent}`), hasProfiles && el("span.dim", ` · profile ${queue.profile}`)),
      queue.quotas.length > 0 && el("div.quotas", queue.quotas.map(quotaUse)),
      role === "leader" && waitingJobs(queue, waitingCount(queue)),
    ),
  );
  byId("queues-card").hidden = !shown.length;
  showList(
    "queues",
    role !== "leader" && el("p.dim", `A ${role} does not line jobs up, so it shows only what the queues use.`),
    boxes,
    shown.length > MAX_QUEUES && el("p.dim", `And ${number(shown.length - MAX_QUEUES)} more, with fewer waiting jobs.`),
  );
}

/** The bar ends at the limit, if there is one, and has a line at the guarantee. */
function quotaUse({ resource, flavor, used, guarantee, limit }) {
  const whole = Math.max(used, guarantee ?? 0, limit ?? 0), meter = bar(used / whole), line = el("span.guarantee");
  line.style.left = `${(100 * guarantee) / whole}%`;
  if (guarantee) meter.append(line);
  const bounds = [
    guarantee === null ? "all guaranteed" : `${amount(resource, guarantee)} guaranteed`,
    guarantee !== null && used > guarantee && `${amount(resource, used - guarantee)} borrowed`,
    limit !== null && `limit ${amount(resource, limit)}`,
  ];
  return el(
    "div",
    el("p", resourceName(resource), flavor && el("span.dim", ` (${flavor})`), ": ", el("b", amount(resource, used)), " used"),
    meter,
    el("p.dim", bounds.filter(Boolean).join(" · ")),
  );
}

function waitingJobs(queue, count) {
  if (!count) return el("p.dim", "No job waits.");
  const causes = Object.entries(queue.waiting).map(([cause, jobs]) => `${number(jobs)} for ${WAITS_FOR[cause] ?? cause}`);
  const first = Object.keys(queue.first_waiting), start = queue.expected_start_s;
  return [
    el("p", el("b.bad", `${counted(count, "job")} ${count === 1 ? "waits" : "wait"}`), `: ${causes.join(", ")}. The longest wait is ${duration(Math.round(queue.longest_wait_s))}.`),
    names("pod", first, 4, `queue ${queue.name}`),
    first.length < count && el("p.dim", `Only the first ${number(first.length)} are named.`),
    queue.reserved_nodes.length > 0 && [
      el("p", "Reserved for one of its jobs", start && `, which should start by ${new Date(1000 * start).toLocaleString("en-GB")}`, ":"),
      names("node", queue.reserved_nodes, 6, `reserved ${queue.name}`),
    ],
  ];
}

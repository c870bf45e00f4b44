// Where the data comes from: the service's JSON API, or the answers that a report carries.

const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

const LATE_MS = 2000, PROBE_MS = 4000;
/** The service itself gives up after 60 s. */
const DEADLINE_MS = 65_000;
const UNTRIED = {
  leader: "Not tried yet.",
  standby: "A standby tries no pods. The leader's page says why these wait.",
  shadow: "A shadow tries no pods. Open one to see where it would go.",
};

class LiveSource {
  live = true;
  role = "leader";
  nodeNames = new Set();

  async ask(path, options = {}, request = new AbortController()) {
    const token = sessionStorage.getItem("token");
    const headers = token ? { Authorization: `Bearer ${token}` } : {};
    this.abortIfHung(request);
    try {
      // Relative, so that the page works behind a proxy's prefix.
      const response = await fetch(`api/${path}`, { ...options, headers, signal: request.signal });
      const isJson = response.headers.get("Content-Type")?.includes("json");
      const answer = isJson ? await response.json() : { error: `the answer is HTTP status ${response.status}, with no JSON` };
      if (!response.ok || !isJson) throw new ApiError(response.status, answer.error ?? `HTTP status ${response.status}`);
      return answer;
    } catch (error) {
      throw error instanceof ApiError ? error : request.signal.reason ?? new ApiError(0, "the service cannot be reached");
    } finally {
      request.abort();
    }
  }

  /** A busy scheduler answers the API slowly but /healthz at once, which tells it from one that hangs. */
  async abortIfHung(request) {
    const giveUp = (why) => request.abort(new ApiError(0, why)), deadline = performance.now() + DEADLINE_MS;
    for (await sleep(LATE_MS); !request.signal.aborted; await sleep(LATE_MS)) {
      try {
        const health = await fetch("healthz", { cache: "no-store", signal: AbortSignal.timeout(PROBE_MS) });
        if (health.status === 500) giveUp(`the service is stuck: ${await health.text()}`);
        if (performance.now() > deadline) giveUp("the service does not answer");
      } catch {
        giveUp("the service does not answer");
      }
    }
  }

  async nodes(label) {
    const nodes = await this.ask(`nodes?${new URLSearchParams({ label })}`);
    this.nodeNames = new Set(nodes.names);
    return nodes;
  }

  /** Pods that have not been tried come last, as a cause with a `note`. */
  async pending(limit) {
    const { count, causes, untried } = await this.ask(`pending?limit=${limit}`);
    const rest = untried.count ? [{ ...untried, cause: "not tried", note: UNTRIED[this.role] ?? UNTRIED.leader }] : [];
    return { count: count + untried.count, causes: [...causes, ...rest] };
  }

  has = (kind, name) => kind === "pod" || this.nodeNames.has(name);
  find = (q, limit) => this.ask(`find?${new URLSearchParams({ q, limit })}`);
  node = (name) => this.ask(`nodes/${encodeURIComponent(name)}`);
  pod = (key) => this.ask(`explain/${key.split("/").map(encodeURIComponent).join("/")}?limit=10`);
}

class ReportSource {
  live = false;

  static async unpack(packed) {
    const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
    const json = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    return new ReportSource(await new Response(json).json());
  }

  constructor(report) {
    this.report = report;
    this.known = {
      node: new Map(report.node.map((node) => [node.name, node])),
      pod: new Map(report.explain.map((explanation) => [explanation.pod, explanation])),
    };
  }

  async lookUp(kind, name, otherwise) {
    if (!this.has(kind, name)) throw new ApiError(404, otherwise);
    return this.known[kind].get(name);
  }

  /** As the service's /api/find. */
  async find(query, limit) {
    const words = query.toLowerCase().match(/[^\s/]+/g) ?? [], { node: nodes, pending } = this.report;
    const matches = (text) => words.every((word) => text.toLowerCase().includes(word));
    const names = nodes.map((node) => node.name).filter(matches).sort();
    const pods = [
      ...nodes.flatMap((node) => node.pods.map(({ pod, workload }) => ({ pod, workload, node: node.name }))),
      ...pending.causes.flatMap((cause) => cause.pods.map((pod) => ({ pod, workload: null, node: null }))),
    ].filter(({ pod, workload }) => matches(`${pod} ${workload ?? ""}`));
    pods.sort((a, b) => (b.pod === query) - (a.pod === query) || (a.pod < b.pod ? -1 : 1));
    return { node_count: names.length, nodes: names.slice(0, limit), pod_count: pods.length, pods: pods.slice(0, limit) };
  }

  has = (kind, name) => this.known[kind].has(name);
  nodes = async () => this.report.nodes;
  pending = async () => this.report.pending;
  node = (name) => this.lookUp("node", name, "this report has no such node");
  pod = (key) => this.lookUp("pod", key, "this report does not explain that pod; hostler explain does");
}

let source;

// Where the data comes from: the service's JSON API, or the answers that a report carries.

class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

class LiveSource {
  live = true;
  nodeNames = new Set();

  async ask(path, options = {}) {
    const token = sessionStorage.getItem("token");
    const headers = token ? { Authorization: `Bearer ${token}` } : {};
    // Relative, so that the page works behind a proxy's prefix.
    const response = await fetch(`api/${path}`, { ...options, headers }).catch(() => {
      throw new ApiError(0, "the service cannot be reached");
    });
    const answer = await response.json().catch(() => ({ error: `HTTP status ${response.status}` }));
    if (!response.ok) throw new ApiError(response.status, answer.error);
    return answer;
  }

  async nodes(label) {
    const nodes = await this.ask(`nodes?${new URLSearchParams({ label })}`);
    this.nodeNames = new Set(nodes.names);
    return nodes;
  }

  has = (kind, name) => kind === "pod" || this.nodeNames.has(name);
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

  async find(kind, name, otherwise) {
    if (!this.has(kind, name)) throw new ApiError(404, otherwise);
    return this.known[kind].get(name);
  }

  has = (kind, name) => this.known[kind].has(name);
  nodes = async () => this.report.nodes;
  node = (name) => this.find("node", name, "this report has no such node; a pod is written namespace/name");
  pod = (key) => this.find("pod", key, "this report does not explain that pod; hostler explain does");
}

let source;

// An official TypeScript SDK that knows only the sidecar's address. It signs in whenever it is told to, calls each
// tool, and prints the results and the scopes that it asked for as JSON.
const { era, url, person, tools } = JSON.parse(process.argv[2]);
const older = ["index.js", "streamableHttp.js", "auth.js"].map((part) => `@modelcontextprotocol/sdk/client/${part}`);
const parts = era === "handshake" ? older : ["@modelcontextprotocol/client"];
const sdk = Object.assign({}, ...(await Promise.all(parts.map((part) => import(part)))));

const BACK = "http://127.0.0.1/back";
const [kept, scopes] = [{}, []];

async function browse(place) {
  const cookies = new Map();
  while (!place.href.startsWith(BACK)) {
    const headers = { "x-person": person, cookie: [...cookies.values()].join("; ") };
    const response = await fetch(place, { redirect: "manual", headers });
    for (const cookie of response.headers.getSetCookie()) cookies.set(cookie.split("=")[0], cookie.split(";")[0]);
    if (!response.headers.has("location")) throw new Error(await response.text());
    place = new URL(response.headers.get("location"), place);
  }
  return place.searchParams;
}

const authProvider = {
  redirectUrl: BACK,
  clientMetadata: { redirect_uris: [BACK], token_endpoint_auth_method: "none", grant_types: ["authorization_code"] },
  async redirectToAuthorization(place) {
    scopes.push(place.searchParams.get("scope"));
    kept.answer = await browse(place);
  },
};
for (const name of ["clientInformation", "tokens", "codeVerifier", "discoveryState"]) {
  authProvider[name] = () => kept[name];
  authProvider[`save${name[0].toUpperCase()}${name.slice(1)}`] = (value) => void (kept[name] = value);
}

let [client, transport] = [];
async function connect() {
  client = new sdk.Client({ name: "test", version: "1" }, { versionNegotiation: { mode: "auto" } });
  transport = new sdk.StreamableHTTPClientTransport(new URL(url), { authProvider });
  await client.connect(transport);
}

async function signingIn(step) {
  try {
    return await step();
  } catch (error) {
    if (!kept.answer) throw error;
    await transport.finishAuth(era === "handshake" ? kept.answer.get("code") : kept.answer);
    kept.answer = undefined;
    return step();
  }
}

await signingIn(connect);
const results = [];
for (const name of tools) results.push(await signingIn(() => client.callTool({ name, arguments: { text: "hello" } })));
await client.close();
console.log(JSON.stringify({ results, scopes, token: kept.tokens.access_token }));

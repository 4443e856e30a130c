// A real OpenID provider (npm's oidc-provider) on loopback. It prints each request that it has answered as a line of
// JSON. In place of a login form, it takes the person's name from the header `x-person`.
// Arguments: a port, the seconds that an access token lasts, and the PKCE methods that it says it has.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { jwtVerify } from "jose";
import Provider, { errors } from "oidc-provider";

const [port, lifetime] = process.argv.slice(2, 4).map(Number);
const server = createServer();
await new Promise((listening) => server.listen(port, "127.0.0.1", listening));
const issuer = `http://127.0.0.1:${server.address().port}`;

const EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange";
const GROUPS = { alice: ["soc", "security"], bob: ["dev"], carol: ["security", "on-call"] };
const { privateKey, publicKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
const about = (audience) => ({ audience, scope: "read write admin", accessTokenFormat: "jwt", accessTokenTTL: lifetime });
const native = { application_type: "native", grant_types: ["authorization_code", "refresh_token"] };
const unattended = { grant_types: ["client_credentials", EXCHANGE], response_types: [] };

const provider = new Provider(issuer, {
  jwks: { keys: [{ ...privateKey.export({ format: "jwk" }), kid: randomUUID() }] },
  cookies: { keys: ["made-up"] },
  scopes: ["openid", "offline_access", "read", "write", "admin"],
  claims: { openid: ["sub"], email: ["email", "email_verified"], profile: ["groups"] },
  conformIdTokenClaims: false,
  clientDefaults: { application_type: "native" },
  clients: [
    { client_id: "picket", client_secret: "made-up-client-secret", ...unattended },
    { client_id: "desk", token_endpoint_auth_method: "none", redirect_uris: ["http://127.0.0.1/sign-in/callback"], ...native },
    {
      client_id: "cli",
      token_endpoint_auth_method: "none",
      redirect_uris: ["http://127.0.0.1/sign-in/callback", "http://127.0.0.1/console/sign-in/callback"],
      ...native,
    },
  ],
  features: {
    devInteractions: { enabled: false },
    clientCredentials: { enabled: true },
    registration: { enabled: true },
    revocation: { enabled: true },
    resourceIndicators: { useGrantedResource: () => true, getResourceServerInfo: (_, resource) => about(resource) },
  },
  // Or a client would be held to the scopes that it first asked for.
  extraClientMetadata: { properties: ["scope"], validator: (_, key, __, metadata) => void delete metadata[key] },
  rotateRefreshToken: true,
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({ sub, email: `${sub}@example.com`, email_verified: true, groups: GROUPS[sub] }),
  }),
  extraTokenClaims: (_, token) => ({ groups: GROUPS[token.accountId], tenant: "acme" }),
});

// The library has no token exchange, so this part is no independent check.
async function exchange(context) {
  const { params, client } = context.oidc;
  const subject = await jwtVerify(params.subject_token, publicKey, { issuer }).catch(() => {
    throw new errors.InvalidGrant("the subject token is not good");
  });
  const resourceServer = new provider.ResourceServer(params.resource, about(params.resource));
  const token = new provider.AccessToken({ accountId: subject.payload.sub, client, scope: params.scope, resourceServer });
  context.body = { access_token: await token.save(), token_type: "Bearer", expires_in: token.expiration };
}
provider.registerGrantType(EXCHANGE, exchange, ["subject_token", "subject_token_type", "resource", "scope"]);

async function signIn({ req, res }) {
  const { params } = await provider.interactionDetails(req, res);
  const accountId = req.headers["x-person"];
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope ?? "");
  if (params.resource) grant.addResourceScope(params.resource, params.scope ?? "");
  return provider.interactionResult(req, res, { login: { accountId }, consent: { grantId: await grant.save() } });
}

provider.use(async (context, next) => {
  if (context.path.startsWith("/interaction/")) return context.redirect(await signIn(context));
  await next();
  if (context.path.startsWith("/.well-known/") && context.body) context.body.code_challenge_methods_supported = process.argv.slice(4);
  const asked = { ...context.query, ...context.oidc?.body };
  console.log(JSON.stringify({ path: context.path, asked, answer: context.path === "/token" ? context.body : null }));
});
server.on("request", provider.callback());
console.log(JSON.stringify({ issuer }));

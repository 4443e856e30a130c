//! Callers who bring an issuer's token.

use picket_examples::Issuer;

use crate::*;

#[test]
fn only_the_issuers_live_token_for_this_audience_reaches_a_server_and_it_goes_no_further() {
    let server = Fixture::http(STATELESS);
    let [issuer, impostor] = [(); 2].map(|()| RUNTIME.block_on(Issuer::start()).unwrap());
    let rules = r#"permit (principal in Group::"soc", action, resource) when { principal.tenant == "acme" };"#;
    let profile = json!({"auth": "oidc", "oidc": {"issuer": issuer.url, "audience": "picket"}, "rules": rules});
    let mut picket = Registry::default().untrusted("s", &server).profile(profile).approved();
    let (url, claims) = (
        picket.text("mcp_url").to_owned(),
        json!({"sub": "dana", "aud": ["picket", "x"], "groups": ["soc"], "tenant": "acme"}),
    );
    let token = |issuer: &Issuer, more: Value| issuer.token(merged(claims.clone(), more)).unwrap();
    let call =
        |token: &str| Client::new(&url, STATELESS).token(Some(token)).open("tools/call", json!({"name": "s__echo"}));

    let (good, foreign) = (token(&issuer, json!({})), token(&issuer, json!({"aud": "wiki"})));
    let body = good.split('.').nth(1).unwrap();
    for bad in [
        foreign.clone(),
        token(&issuer, json!({"aud": null})),
        token(&issuer, json!({"exp": 1})),
        token(&issuer, json!({"nbf": 4_000_000_000u64})),
        token(&issuer, json!({"iss": impostor.url})),
        token(&impostor, json!({"iss": issuer.url})),
        // {"alg":"none"} and {"alg":"HS256"}
        format!("eyJhbGciOiJub25lIn0.{body}."),
        format!("eyJhbGciOiJIUzI1NiJ9.{body}.bWFkZS11cA"),
        picket.cli("caller token other").trim().to_owned(),
    ] {
        assert_eq!(call(&bad).status(), 401, "{bad}");
    }
    call(&token(&issuer, json!({"groups": []}))).reply().refused_by("rules");
    assert!(server.calls().is_empty());
    assert_eq!(picket.audit("--defence audience", 2).len(), 2);

    call(&good).reply().result();
    assert_lacks!(server.transcript(), body, "dana");
    assert!(server.calls().iter().all(|call| !call.headers.contains_key("authorization")));
    assert_eq!(picket.audit("--decision allowed", 1)[0]["caller"], "dana of acme");

    picket.set(json!({"defences": {"audience": "shadow"}}));
    drop(issuer);
    call(&foreign).reply().result();
    assert_eq!(picket.audit("--shadowed --defence audience", 1).len(), 1);
}

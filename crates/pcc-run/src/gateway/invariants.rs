//! Assertions for the fuzzer: whatever a sandbox sends, the gateway passes on only what is allowed. Nothing here
//! connects to anything.

use std::sync::LazyLock;

use hyper::{Method, Uri};
use pcc_agent::api::ModelApi;
use pcc_core::error::OrLog;
use pcc_core::network::{Host, Mode, Policy, Rule};
use pcc_sandbox::invariants::read_in_any_pieces;
use url::Url;

use super::{RegistryProxy, proxy, ssh};

/// Parses an input that is a method, a space and a target.
fn request_line(input: &[u8]) -> Option<(Method, Uri)> {
    let (method, target) = str::from_utf8(input).ok()?.split_once(' ')?;
    method.parse().ok().zip(target.parse().ok())
}

/// The API key goes only to the path that was judged, and the proxy allows exactly the listed hosts. The flag that a
/// refusal recommends does allow that host.
pub fn proxy(input: &[u8]) {
    let Some((method, uri)) = request_line(input) else { return };
    for api in [ModelApi::Anthropic, ModelApi::OpenAi, ModelApi::Google] {
        if api.route(method.as_str(), uri.path()).is_some() {
            let mut url = Url::parse("http://model.test").unwrap();
            url.set_path(uri.path());
            assert_eq!(url.path(), uri.path(), "the key would go to another path");
        }
    }
    let usual_port = if method == Method::CONNECT { None } else { Some(80) };
    let Ok((host, port)) = proxy::destination(&uri, usual_port) else { return };
    let name = host.to_string();
    assert_eq!(Host::parse(&name).as_ref(), Some(&host));
    let check = |list: &str| {
        let policy = Policy { mode: Mode::Allowlist, rules: Rule::parse_list(list).unwrap() };
        policy.check_host(&host, port)
    };
    let is_listed = name == "a.test"
        || name.ends_with(".b.test") && port == 8443
        || name.strip_prefix("192.0.2.").is_some_and(|last| last.parse::<u8>().is_ok());
    match check("a.test,*.b.test:8443,192.0.2.0/24") {
        Ok(()) => assert!(is_listed),
        Err(refusal) => {
            let advice = refusal.allow_with.trim_start_matches("--allow-host ").trim_matches('\'');
            assert!(!is_listed && check(advice).is_ok(), "{advice} does not allow it");
        }
    }
}

/// A token goes only to its own registry, and only with a read. `KEY` in the input stands for the sandbox's placeholder.
pub fn registry_proxy(input: &[u8]) {
    static PROXIES: LazyLock<[RegistryProxy; 2]> = LazyLock::new(|| {
        let token = || Some("made-up-token".into());
        let npm = RegistryProxy::npm(Some("http://depot.test/team/npm"), token());
        [npm, RegistryProxy::github(Some("http://depot.test/api/v3"), token())].map(Result::unwrap)
    });
    let [npm, git] = PROXIES.each_ref().map(|registry_proxy| {
        let line = String::from_utf8_lossy(input).replace("KEY", &registry_proxy.placeholder_key);
        let (method, uri) = request_line(line.as_bytes())?;
        let url = registry_proxy.destination(
            &method,
            &uri,
            Some(&registry_proxy.placeholder_key.parse().unwrap()),
        )?;
        assert!(url.as_str().starts_with("http://depot.test/"));
        // As the most lenient server would read it.
        let path = url.path().to_lowercase().replace("%2e", ".").replace("%2f", "/");
        assert!(path.split('/').all(|name| name != ".."));
        Some((method, path, url))
    });
    if let Some((method, path, _)) = npm {
        // npm's paths for accounts and tokens begin with `-/`.
        let is_a_package =
            path.strip_prefix("/team/npm/").is_some_and(|rest| !rest.starts_with('-'));
        assert!(method.is_safe() && is_a_package);
    }
    if let Some((_, path, url)) = git {
        let service = url.query().or(path.rsplit('/').next()).unwrap_or_default();
        assert_eq!(service.trim_start_matches("service="), "git-upload-pack");
    }
}

/// Only whole requests to list keys or to sign reach the SSH agent, and each gets its answer.
pub fn ssh_agent(input: &[u8]) {
    const LIST_KEYS: u8 = 11;
    const SIGN: u8 = 13;
    const SIGNATURE: u8 = 14;
    // A message is its length in four bytes, followed by its type.
    const ANSWER: [u8; 5] = [0, 0, 0, 1, SIGNATURE];
    let answers = ANSWER.repeat(input.len());
    let (passed, answered) = read_in_any_pieces(input, async |source| {
        let mut passed = Vec::new();
        let mut answered = Vec::new();
        let client = tokio::io::join(source, &mut answered);
        ssh::relay(client, tokio::io::join(&answers[..], &mut passed))
            .await
            .or_trace("the input has ended");
        (passed, answered)
    });
    let mut rest = &passed[..];
    let mut count = 0;
    while let Some((len, after)) = rest.split_first_chunk() {
        let (message, after) = after.split_at(u32::from_be_bytes(*len) as usize);
        assert!(matches!(message, [LIST_KEYS | SIGN, ..]), "it neither lists keys nor signs");
        rest = after;
        count += 1;
    }
    assert!(
        rest.is_empty() && answered.chunks(5).filter(|answer| *answer == ANSWER).count() == count
    );
}

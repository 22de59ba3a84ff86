//! Stands before every route.
//!
//! Invariant: no other site's page gets an answer, even if its name resolves to this server, and the console's own
//! page can neither reach another site nor turn text into markup.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::header::{self, HeaderName};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use rowhash_core::{Code, Error};

use super::Console;
use super::call::Failure;
use super::door::Peer;
use crate::Config;
use crate::log::quoted;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub async fn guard(
    State(console): State<Arc<Console>>,
    Extension(peer): Extension<Peer>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match check(&console.shared.config, &peer, &request) {
        Ok(()) => next.run(request).await,
        Err(error) => {
            tracing::info!(client = %peer.address, "console refused a request: {}", error.message());
            // A person may be reading it in a browser.
            match request.uri().path().starts_with("/api/") {
                true => Failure(StatusCode::FORBIDDEN, error).into_response(),
                false => (StatusCode::FORBIDDEN, format!("{error}\n")).into_response(),
            }
        }
    };
    for (name, value) in HEADERS {
        response
            .headers_mut()
            .entry(HeaderName::from_static(name))
            .or_insert(HeaderValue::from_static(value));
    }
    response
}

fn check(config: &Config, peer: &Peer, request: &Request) -> Result<(), Error> {
    let refusal = |message: String| Error::new(Code::NoRight, message);
    let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or("?"));
    if config.console_needs_tls() && !peer.is_encrypted {
        return Err(refusal("this console requires TLS".into()).hint("Use https:// in its address."));
    }
    // A load balancer's probe names any host or none, and learns one word.
    let (host, path) = (header(header::HOST.as_str()).unwrap_or_default(), request.uri().path());
    if !is_own_host(config, host) && path != "/health" {
        return Err(refusal(format!("{} is not a name of this server", quoted(host)))
            .hint("Use its IP address, localhost, or a name on its certificate."));
    }
    let own = format!("{}://{host}", if peer.is_encrypted { "https" } else { "http" });
    let is_foreign = header(header::ORIGIN.as_str()).is_some_and(|origin| !origin.eq_ignore_ascii_case(&own));
    // Another site may link to the page, and no more.
    let is_link = path == "/" && header("sec-fetch-mode") == Some("navigate");
    let is_from_elsewhere =
        header("sec-fetch-site").is_some_and(|site| !["same-origin", "none"].contains(&site));
    if is_foreign || is_from_elsewhere && !is_link {
        return Err(refusal("the request comes from a page of another origin".into()));
    }
    Ok(())
}

/// Only a name can be made to resolve to this server by somebody else, so any address will do.
fn is_own_host(config: &Config, host: &str) -> bool {
    let Some(authority) = host.parse::<Authority>().ok().filter(|_| !host.contains('@')) else {
        return false;
    };
    let name = authority.host().trim_matches(['[', ']']);
    name.parse::<IpAddr>().is_ok()
        || name.eq_ignore_ascii_case("localhost")
        || config.tls.as_ref().is_some_and(|tls| tls.has_name(name))
}

//! `/health` for load balancers, and `/metrics` for Prometheus.
//!
//! Invariant: neither names a user, a table or a request, or counts rows. Neither asks another node.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::extract::State;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;
use rowhash_core::rights::Rights;
use rowhash_core::{Code, Error, Result};
use rowhash_engine::Totals;
use serde_json::json;

use super::Console;
use super::call::Failure;
use super::door::Peer;
use super::seats::{Credentials, authenticate};
use crate::server::Shared;

const FORMAT: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub async fn health(State(console): State<Arc<Console>>) -> Response {
    let health = console.shared.database.health();
    let code = if health.is_serving { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (code, Json(json!({ "status": health.status() }))).into_response()
}

pub async fn metrics(
    State(console): State<Arc<Console>>,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
) -> Response {
    let shared = &console.shared;
    if shared.config.console_needs_tls()
        && let Err(error) = admit(shared, &peer, &headers).await
    {
        return ([(WWW_AUTHENTICATE, "Basic realm=\"rowhash\"")], Failure::from(error)).into_response();
    }
    let mut body = String::new();
    text::encode(&mut body, &registry(shared)).expect("a String takes any text");
    ([(CONTENT_TYPE, FORMAT)], body).into_response()
}

async fn admit(shared: &Arc<Shared>, peer: &Peer, headers: &HeaderMap) -> Result<()> {
    let given = || {
        let encoded = headers.get(AUTHORIZATION)?.to_str().ok()?.strip_prefix("Basic ")?;
        let pair = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
        pair.split_once(':')
            .map(|(user, password)| Credentials { user: user.into(), password: password.into() })
    };
    let given =
        given().ok_or_else(|| Error::new(Code::BadLogon, "the metrics need a user name and password"))?;
    let (session, _) = authenticate(shared, peer, given).await?;
    let may_monitor = shared.database.has_right(session.state(), Rights::MONITOR_RESOURCE);
    may_monitor
        .then_some(())
        .ok_or_else(|| Error::new(Code::NoRight, "the user does not have MONRESOURCE access"))
}

fn registry(shared: &Shared) -> Registry {
    let (database, mut registry) = (&shared.database, Registry::with_prefix("rowhash"));
    let (health, totals, (clients, seats)) =
        (database.health(), database.request_totals(), shared.connections.sessions());
    registry.register("build", "The server's version", Info::new([("version", env!("CARGO_PKG_VERSION"))]));
    for (name, help, value) in [
        ("serving", "1 if this node can run requests", health.is_serving.into()),
        ("nodes", "Members of the cluster", health.nodes),
        ("nodes_up", "Members that are up", health.nodes_up),
        ("amps", "AMPs in the system", health.amps),
        ("amps_degraded", "AMPs with a copy out of service", health.amps - health.amps_whole),
        ("amps_down", "AMPs with no copy in service", health.amps - health.amps_acting),
        ("sessions", "Sessions on this node, the console's too", clients + seats),
        ("sessions_limit", "The most sessions that it admits", shared.config.connections_max),
        ("console_sessions", "Sessions of the console", seats),
        ("memory_limit_bytes", "The memory budget", database.memory_bytes()),
        ("memory_reserved_bytes", "What requests and loads hold of it", database.memory_bytes_reserved()),
        ("threads", "Threads that one request can use", database.threads()),
    ] {
        registry.register(name, help, ConstGauge::new(value));
    }
    for (name, help, value) in [
        ("requests", "Requests that have ended", totals.requests()),
        ("requests_failed", "Those that ended in an error", totals.failed),
        (
            "logons_refused",
            "Logons with a wrong name or password",
            shared.logons_refused.load(Ordering::Relaxed),
        ),
    ] {
        registry.register(name, help, ConstCounter::new(value));
    }
    registry.register_collector(Box::new(Durations(totals)));
    registry
}

#[derive(Debug)]
struct Durations(Totals);

impl Collector for Durations {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let bounds = Totals::BOUND_MICROS.iter().map(|&micros| micros as f64 / 1e6).chain([f64::INFINITY]);
        let buckets = Vec::from_iter(bounds.zip(self.0.by_time));
        let (name, help) = ("request_duration_seconds", "How long requests took.");
        let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Histogram)?;
        metric.encode_histogram::<NoLabelSet>(self.0.micros as f64 / 1e6, self.0.requests(), &buckets, None)
    }
}

//! One call of the page's: a POST of JSON, with the token of a logon.
//!
//! Invariant: no body is read before the token has been checked, but for a logon's few bytes. A call whose client
//! goes away is cancelled.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::to_bytes;
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use rowhash_core::interrupt::Cause;
use rowhash_core::{Code, Error, Interrupt, Result};
use rowhash_engine::{Session, catch_panic};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Console;
use super::door::Peer;
use super::seats::Seat;
use crate::link::stalled;
use crate::log::for_client;

/// Unless `--max-message-size` is less.
const BODY_BYTES_MAX: usize = 4 << 20;

pub type Answer = Result<Json<Value>, Failure>;

pub struct Failure(pub StatusCode, pub Error);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error.code() {
            Code::BadLogon => StatusCode::UNAUTHORIZED,
            Code::NoRight => StatusCode::FORBIDDEN,
            Code::InUse => StatusCode::CONFLICT,
            Code::TooManySessions | Code::ShuttingDown | Code::NodeUnreachable => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            Code::Internal | Code::Io | Code::Damaged => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::BAD_REQUEST,
        };
        Self(status, error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": described(&self.1) }))).into_response()
    }
}

pub fn described(error: &Error) -> Value {
    let error = for_client(error);
    let ((_, detail, hint), (line, column)) = (error.parts(), error.position().unzip());
    json!({
        "number": error.number(), "message": error.message(), "detail": detail, "hint": hint,
        "line": line, "column": column,
    })
}

/// The input of a call that takes none.
#[derive(Deserialize)]
pub struct Nothing {}

pub struct Call<T = Nothing> {
    pub console: Arc<Console>,
    pub seat: Arc<Seat>,
    pub input: T,
}

impl<T: DeserializeOwned> FromRequest<Arc<Console>> for Call<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, console: &Arc<Console>) -> Result<Self, Failure> {
        let (config, headers) = (&console.shared.config, request.headers());
        let token = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
        let seat = console.seats.find(token.unwrap_or_default())?;
        // A view that refreshes itself does not keep its user logged on.
        seat.touch(!headers.contains_key("x-refresh"));
        request.extensions().get::<Peer>().inspect(|peer| peer.vouch());
        let bytes_max = BODY_BYTES_MAX.min(config.message_bytes_max);
        Ok(Self {
            console: console.clone(),
            seat,
            input: read(request, bytes_max, config.stall_timeout).await?,
        })
    }
}

pub async fn read<T: DeserializeOwned>(
    request: Request,
    bytes_max: usize,
    patience: Duration,
) -> Result<T, Failure> {
    // No form can send this type.
    if !request.headers().get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(b"application/json")) {
        let error = Error::new(Code::Protocol, "a call's Content-Type must be application/json");
        return Err(Failure(StatusCode::UNSUPPORTED_MEDIA_TYPE, error));
    }
    let bytes = tokio::time::timeout(patience, to_bytes(request.into_body(), bytes_max))
        .await
        .map_err(|_| Failure(StatusCode::REQUEST_TIMEOUT, stalled(patience)))?
        .map_err(|_| {
            let error =
                Error::new(Code::Limit, format!("the call is larger than the limit of {bytes_max} bytes"));
            Failure(StatusCode::PAYLOAD_TOO_LARGE, error.hint("Run a large script with the rowhash command."))
        })?;
    // The cause may quote a value, such as a password.
    serde_json::from_slice(&bytes).map_err(|cause| {
        let fault =
            if cause.is_data() { "lacks a field, or has one of the wrong type" } else { "is not JSON" };
        Error::new(Code::Protocol, format!("the call {fault}, at character {}", cause.column())).into()
    })
}

impl<T: Send + 'static> Call<T> {
    /// Works in a session beside the editor's, which may be busy or in a transaction. With a `program` it shows
    /// among the sessions, where it can be cancelled.
    pub async fn beside(
        self,
        program: Option<&str>,
        work: impl FnOnce(&mut Session, T) -> Result<Value> + Send + 'static,
    ) -> Answer {
        let Self { seat, input, .. } = self;
        let mut aside = seat.aside(program)?;
        let interrupt = aside.session.interrupt().clone();
        Ok(Json(cancellable(interrupt, move || aside.with(|session| work(session, input))).await?))
    }
}

/// As [`blocking`], and raises a cancel if the call is dropped first.
pub async fn cancellable<T: Send + 'static>(
    interrupt: Interrupt,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    struct Canceller(Option<Interrupt>);
    impl Drop for Canceller {
        fn drop(&mut self) {
            self.0.take().inspect(|interrupt| interrupt.raise(Cause::Cancelled));
        }
    }
    let mut canceller = Canceller(Some(interrupt));
    let outcome = blocking(work).await;
    canceller.0.take();
    outcome
}

/// On a thread that may wait.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let outcome = tokio::task::spawn_blocking(|| catch_panic(work)).await;
    outcome.map_err(|_| Error::new(Code::ShuttingDown, "the server is shutting down"))?
}

//! The page's files, which are part of the binary.

use std::hash::{DefaultHasher, Hasher};
use std::sync::Arc;

use axum::Router;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, IF_NONE_MATCH};
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::routing::get;

use super::Console;

macro_rules! files {
    ($($name:literal $kind:literal,)*) => {
        [$((concat!("/", $name), $kind, include_bytes!(concat!("../../page/bundle/", $name)).as_slice())),*]
    };
}

pub fn routes() -> Router<Arc<Console>> {
    let files = files![
        "index.html" "text/html; charset=utf-8",
        "console.js" "text/javascript; charset=utf-8",
        "console.css" "text/css; charset=utf-8",
        "icon.svg" "image/svg+xml",
        "inter-latin-wght-normal.woff2" "font/woff2",
        "jetbrains-mono-latin-wght-normal.woff2" "font/woff2",
        "licenses.txt" "text/plain; charset=utf-8",
    ];
    files.into_iter().fold(Router::new(), |routes, (path, kind, bytes)| {
        let mut hasher = DefaultHasher::new();
        hasher.write(bytes);
        let tag = format!("\"{:x}\"", hasher.finish());
        let serve = move |request: HeaderMap| async move {
            let is_known = request.get(IF_NONE_MATCH).is_some_and(|known| *known == tag);
            let headers = [(CONTENT_TYPE, kind), (CACHE_CONTROL, "no-cache"), (ETAG, &tag)];
            let (status, body) =
                if is_known { (StatusCode::NOT_MODIFIED, &[][..]) } else { (StatusCode::OK, bytes) };
            (status, headers, body).into_response()
        };
        routes.route(path.trim_end_matches("index.html"), get(serve))
    })
}

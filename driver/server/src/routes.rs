//! `/api` and `/shutdown`.

use crate::{Code, PATIENCE, Refusal, Server, protocol};
use coretrace_toolchain::Cancel;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Request, Response, StatusCode};
use serde_json::{Value, json};
use std::sync::Arc;

/// How much of a body over the limit is read and dropped. Closing on unread data would lose the client our answer.
const MOST_DRAINED: usize = 256 << 20;

pub async fn answer(server: Arc<Server>, request: Request<Incoming>) -> hyper::http::Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let body = tokio::time::timeout(PATIENCE, read(&head, body, server.most_bytes)).await;
    let body = body.unwrap_or_else(|_| Err(Refusal::invalid(StatusCode::REQUEST_TIMEOUT, "the body came too slowly")));

    let mut response = Response::builder();
    if let Some(origin) = server.guard.allowed_origin(&head.headers) {
        response = response.header(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin).header(header::VARY, "Origin");
    }
    if head.method == Method::OPTIONS && server.guard.check_page(&head.headers).is_ok() {
        let headers = "Content-Type, Authorization, X-Admin-Token";
        response = response.header(header::ACCESS_CONTROL_ALLOW_HEADERS, headers);
        response = response.header(header::ACCESS_CONTROL_ALLOW_METHODS, "POST");
        return response.status(StatusCode::NO_CONTENT).body(Full::default());
    }

    let mut id = Value::Null;
    let outcome = route(server, &head, body, &mut id).await;
    let status = outcome.as_ref().map_or_else(|refusal| refusal.status, |&(status, _)| status);
    if status == StatusCode::METHOD_NOT_ALLOWED {
        response = response.header(header::ALLOW, "POST");
    }
    response =
        response.header(header::CONTENT_TYPE, "application/json").header(header::X_CONTENT_TYPE_OPTIONS, "nosniff");
    response.status(status).body(protocol::seal(id, outcome.map(|(_, result)| result)).into())
}

async fn route(
    server: Arc<Server>,
    head: &Parts,
    body: Result<Vec<u8>, Refusal>,
    id: &mut Value,
) -> Result<(StatusCode, Value), Refusal> {
    let path = head.uri.path();
    server.guard.check_page(&head.headers)?;
    server.guard.check_token(&head.headers, path == "/shutdown")?;
    if !["/api", "/shutdown"].contains(&path) {
        return Err(Refusal::invalid(StatusCode::NOT_FOUND, "the routes are /api and /shutdown"));
    }
    if head.method != Method::POST {
        return Err(Refusal::invalid(StatusCode::METHOD_NOT_ALLOWED, "use POST"));
    }
    if path == "/shutdown" {
        server.stopping.send_replace(true);
        return Ok((StatusCode::ACCEPTED, json!({ "message": "shutting down" })));
    }

    let body = body?;
    // A page may send a form anywhere without asking first, but not JSON.
    let kind = head.headers.get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok()?.split(';').next());
    if !kind.is_some_and(|kind| kind.trim().eq_ignore_ascii_case("application/json")) {
        return Err(Code::InvalidRequest.because("`Content-Type` must be application/json"));
    }
    let params = protocol::open(&body, id)?;
    drop(body);
    if *server.stopping.borrow() {
        return Err(Code::ServerShuttingDown.because("the server is shutting down"));
    }
    let busy = server.busy.subscribe();
    let turn = server.workers.clone().acquire_owned().await;
    let waiting = Waiting(Cancel::default());
    let cancel = waiting.0.clone();
    let work = tokio::task::spawn_blocking(move || {
        let _held = (busy, turn);
        Cancel::obey(Some(cancel));
        (server.handler)(params)
    });
    Ok((StatusCode::OK, work.await.map_err(|panic| Code::InternalError.because(panic))??))
}

/// When a client leaves, the future that answers it is dropped, and this with it.
struct Waiting(Cancel);

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

async fn read(head: &Parts, mut body: Incoming, most: usize) -> Result<Vec<u8>, Refusal> {
    let too_large = || Refusal::invalid(StatusCode::PAYLOAD_TOO_LARGE, format_args!("the body is over {most} bytes"));
    let asks_first = head.headers.get(header::EXPECT) == Some(&HeaderValue::from_static("100-continue"));
    let announced = body.size_hint().lower();
    if announced > most as u64 && (asks_first || announced > MOST_DRAINED as u64) {
        return Err(too_large());
    }
    let (mut kept, mut length) = (Vec::new(), 0);
    while length <= most.max(MOST_DRAINED) {
        // A client that announced too much and then stalls is answered at once.
        let frame = match announced.max(length as u64) > most as u64 {
            true => tokio::time::timeout(PATIENCE / 30, body.frame()).await.map_err(|_| too_large())?,
            false => body.frame().await,
        };
        let Some(frame) = frame else { break };
        let frame =
            frame.map_err(|error| Code::InvalidRequest.because(format_args!("cannot read the body: {error}")))?;
        let data = frame.into_data().unwrap_or_default();
        length += data.len();
        if length <= most {
            kept.extend_from_slice(&data);
        }
    }
    if length > most { Err(too_large()) } else { Ok(kept) }
}

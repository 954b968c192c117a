//! The HTTP side of the API: who may call, how much, and how it stops. It knows nothing of analysis.

mod guard;
mod protocol;
mod routes;

pub use protocol::{Code, Refusal};

use anyhow::{Context, Result, ensure};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use serde_json::{Map, Value};
use std::io::Write;
use std::net::ToSocketAddrs;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Semaphore, watch};

/// More clients wait in the kernel's queue.
const MOST_CONNECTIONS: usize = 256;
/// How long a client has to send its headers, and then its body.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long finished answers have to leave at shutdown.
const LAST_WRITES: Duration = Duration::from_secs(5);

const HEADING: &str = "Server";

#[derive(Clone, Debug, Default, clap::Args)]
pub struct ServerArgs {
    /// The address to listen on; any but loopback needs a token [default: 127.0.0.1]
    #[arg(long, value_name = "HOST", help_heading = HEADING)]
    pub serve_host: Option<String>,
    /// The port; 0 takes a free one [default: 8080]
    #[arg(long, value_name = "PORT", help_heading = HEADING)]
    pub serve_port: Option<u16>,
    /// The token for /shutdown, and for every route off loopback [default: $CT_SERVE_TOKEN]
    #[arg(long, value_name = "TOKEN", help_heading = HEADING)]
    pub shutdown_token: Option<String>,
    /// How long running requests have to finish at shutdown [default: no limit]
    #[arg(long, value_name = "MS", help_heading = HEADING)]
    pub shutdown_timeout_ms: Option<u64>,
    /// Let requests build and run programs, with the server's privileges
    #[arg(long, help_heading = HEADING)]
    pub serve_allow_dynamic: bool,
    /// The largest body of a request [default: 1048576]
    #[arg(long, value_name = "BYTES", help_heading = HEADING)]
    pub serve_max_body_bytes: Option<usize>,
    /// Let the web pages of this origin call the API
    #[arg(long, value_name = "ORIGIN", help_heading = HEADING)]
    pub serve_cors_origin: Option<String>,
}

/// Answers the parameters of one `run_analysis`. It may block, and is cancelled when its client leaves.
pub type Handler = dyn Fn(Map<String, Value>) -> Result<Value, Refusal> + Send + Sync;

struct Server {
    guard: guard::Guard,
    handler: Box<Handler>,
    most_bytes: usize,
    /// One for each analysis that may run at once.
    workers: Arc<Semaphore>,
    /// Each accepted request holds a receiver until its work has ended.
    busy: watch::Sender<()>,
    stopping: watch::Sender<bool>,
}

/// Serves until it is told to stop. After a signal, or when work outlives the timeout, the process ends by the signal.
pub fn serve(args: &ServerArgs, workers: usize, handler: Box<Handler>) -> Result<()> {
    coretrace_toolchain::interrupt::leave_signals_to_caller();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(workers).build()?;
    let ending = runtime.block_on(async {
        let (host, port) = (args.serve_host.as_deref().unwrap_or("127.0.0.1"), args.serve_port.unwrap_or(8080));
        let address = (host.trim_matches(['[', ']']), port).to_socket_addrs().ok().and_then(|mut all| all.next());
        let address = address.with_context(|| format!("cannot resolve the host `{host}`"))?;
        let token = args.shutdown_token.clone().or(std::env::var("CT_SERVE_TOKEN").ok()).filter(|t| !t.is_empty());
        let public = !address.ip().is_loopback();
        ensure!(
            !public || token.is_some(),
            "other machines can reach {address}: give --shutdown-token or CT_SERVE_TOKEN"
        );
        let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
        let server = Server {
            guard: guard::Guard::new(host, public, token, args.serve_cors_origin.as_deref())?,
            handler,
            most_bytes: args.serve_max_body_bytes.filter(|&bytes| bytes > 0).unwrap_or(1 << 20),
            workers: Arc::new(Semaphore::new(workers)),
            busy: watch::Sender::new(()),
            stopping: watch::Sender::new(false),
        };
        run(Arc::new(server), listener, args.shutdown_timeout_ms.filter(|&ms| ms > 0).map(Duration::from_millis)).await
    })?;
    if let Some(signal) = ending {
        coretrace_toolchain::interrupt::end_by(signal.as_raw_value());
    }
    Ok(())
}

/// Returns the signal to end by.
async fn run(server: Arc<Server>, listener: TcpListener, timeout: Option<Duration>) -> Result<Option<SignalKind>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut next_signal = async || {
        tokio::select! {
            _ = interrupt.recv() => SignalKind::interrupt(),
            _ = terminate.recv() => SignalKind::terminate(),
        }
    };
    log(format_args!("listening on http://{}", listener.local_addr()?));
    let connections = GracefulShutdown::new();
    let mut stopping = server.stopping.subscribe();
    let signalled = tokio::select! {
        () = accept(&server, &listener, &connections) => None,
        _ = stopping.wait_for(|&stopping| stopping) => None,
        signal = next_signal() => Some(signal),
    };

    // Until the running requests have finished, new ones are told why they are refused.
    server.stopping.send_replace(true);
    log("shutting down");
    tokio::select! {
        () = accept(&server, &listener, &connections) => {}
        () = server.busy.closed() => {}
        signal = next_signal() => return Ok(Some(signal)),
        () = tokio::time::sleep(timeout.unwrap_or_default()), if timeout.is_some() => {
            log("the shutdown timed out; stopping the requests that still run");
            return Ok(signalled.or(Some(SignalKind::terminate())));
        }
    }
    drop(listener);
    _ = tokio::time::timeout(LAST_WRITES, connections.shutdown()).await;
    Ok(signalled)
}

/// Never returns.
async fn accept(server: &Arc<Server>, listener: &TcpListener, connections: &GracefulShutdown) {
    loop {
        let accepted = if connections.count() < MOST_CONNECTIONS { listener.accept().await.ok() } else { None };
        let Some((stream, _)) = accepted else {
            tokio::time::sleep(Duration::from_millis(20)).await;
            continue;
        };
        _ = stream.set_nodelay(true);
        let server = server.clone();
        let service = hyper::service::service_fn(move |request| routes::answer(server.clone(), request));
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(64 << 10);
        tokio::spawn(connections.watch(http.serve_connection(TokioIo::new(stream), service)));
    }
}

fn log(text: impl std::fmt::Display) {
    _ = std::io::stderr().write_all(format!("coretrace: {text}\n").as_bytes());
}

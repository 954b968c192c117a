//! `lsp`: a language server. This thread speaks the protocol, and another analyses.

mod actions;
mod diagnostics;
mod worker;

use crate::Args;
use crate::scan::SYSTEM;
use anyhow::{Context, Result};
use coretrace_compdb::Kind;
use coretrace_report::{FailOn, Reporter};
use diagnostics::Shown;
use lsp_server::{Connection, ErrorCode, Message, Notification, Request, Response};
use lsp_types::notification::{self as note, Notification as _};
use lsp_types::request::{self, Request as _};
use lsp_types::{
    DidChangeTextDocumentParams, DidCloseTextDocumentParams, DidOpenTextDocumentParams, InitializeParams, Url,
};
use serde_json::{Value, from_value, json};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use worker::{Job, Worker};

#[derive(Clone)]
struct Document {
    uri: Url,
    version: i32,
    text: Arc<str>,
}

/// By their real paths.
type Documents = BTreeMap<PathBuf, Document>;

struct Server<'a> {
    connection: &'a Connection,
    documents: Documents,
    worker: Worker,
}

pub(crate) fn serve(args: Args) -> Result<ExitCode> {
    // A bad flag ends the server at once, where the editor shows it.
    Reporter::new(&args.report, &crate::rules(), FailOn::Error)?;
    // A huge page stays whole while any of it is in use, so with those the memory creeps up from edit to edit.
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(true);
    let (connection, threads) = Connection::stdio();
    let (id, params) = connection.initialize_start().context("no editor has sent `initialize` on standard input")?;
    let params: InitializeParams = from_value(params).context("cannot read the `initialize` request")?;
    let capabilities = json!({
        "textDocumentSync": { "openClose": true, "change": lsp_types::TextDocumentSyncKind::FULL, "save": true },
        "hoverProvider": true,
        "codeActionProvider": { "codeActionKinds": ["quickfix"] },
    });
    let about = json!({ "name": "coretrace", "version": env!("CARGO_PKG_VERSION") });
    connection.initialize_finish(id, json!({ "capabilities": capabilities, "serverInfo": about }))?;

    #[allow(deprecated, reason = "editors that know one folder send only that")]
    let folders = params.workspace_folders.into_iter().flatten().map(|folder| folder.uri).chain(params.root_uri);
    let roots = folders.filter_map(|uri| path_of(&uri)).collect();
    let sender = connection.sender.clone();
    let worker = Worker::start(args, roots, move |notification| _ = sender.send(notification.into()));
    let mut server = Server { connection: &connection, documents: Documents::new(), worker };
    let was_shut_down = server.run()?;
    server.worker.stop();
    drop(connection);
    threads.join()?;
    Ok(if was_shut_down { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn path_of(uri: &Url) -> Option<PathBuf> {
    uri.to_file_path().ok().filter(|_| uri.scheme() == "file").map(|path| coretrace_text::real_path(&path))
}

impl Server<'_> {
    /// Whether the editor asked it to stop, and did not just leave.
    fn run(&mut self) -> Result<bool> {
        for message in &self.connection.receiver {
            match message {
                Message::Request(request) if self.connection.handle_shutdown(&request)? => return Ok(true),
                Message::Request(request) => self.connection.sender.send(self.answer(request).into())?,
                Message::Notification(notification) if notification.method == note::Exit::METHOD => break,
                Message::Notification(notification) => {
                    if let Err(error) = self.notice(notification) {
                        coretrace_report::output::status(&format!("note: a notification is malformed: {error}\n"));
                    }
                }
                Message::Response(_) => {}
            }
        }
        Ok(false)
    }

    fn notice(&mut self, Notification { method, params }: Notification) -> serde_json::Result<()> {
        let mut files_changed = false;
        match method.as_str() {
            note::DidOpenTextDocument::METHOD => {
                let opened = from_value::<DidOpenTextDocumentParams>(params)?.text_document;
                let Some(path) = path_of(&opened.uri) else { return Ok(()) };
                self.documents
                    .insert(path, Document { uri: opened.uri, version: opened.version, text: opened.text.into() });
            }
            note::DidChangeTextDocument::METHOD => {
                let DidChangeTextDocumentParams { text_document, mut content_changes } = from_value(params)?;
                let document = path_of(&text_document.uri).and_then(|path| self.documents.get_mut(&path));
                let (Some(document), Some(change)) = (document, content_changes.pop()) else { return Ok(()) };
                (document.version, document.text) = (text_document.version, change.text.into());
            }
            note::DidCloseTextDocument::METHOD => {
                let closed = from_value::<DidCloseTextDocumentParams>(params)?.text_document;
                self.documents.retain(|_, document| document.uri != closed.uri);
            }
            note::DidSaveTextDocument::METHOD | note::DidChangeWatchedFiles::METHOD => files_changed = true,
            _ => return Ok(()),
        }
        let mut documents = self.documents.clone();
        documents.retain(|path, _| {
            matches!(Kind::of(path), Kind::Source(_) | Kind::Header)
                && !SYSTEM.iter().any(|folder| path.starts_with(folder))
        });
        self.worker.submit(Job { documents, files_changed });
        Ok(())
    }

    fn answer(&self, Request { id, method, params }: Request) -> Response {
        let answer = match method.as_str() {
            request::HoverRequest::METHOD => from_value(params).map(|asked: lsp_types::HoverParams| {
                let at = asked.text_document_position_params;
                json!(self.current(&at.text_document.uri).and_then(|(_, shown)| actions::hover(&shown, at.position)))
            }),
            request::CodeActionRequest::METHOD => from_value(params).map(|asked: lsp_types::CodeActionParams| {
                let current = self.current(&asked.text_document.uri);
                json!(current.map(|(document, shown)| actions::at(document, &shown, asked.range)).unwrap_or_default())
            }),
            _ => {
                return Response::new_err(
                    id,
                    ErrorCode::MethodNotFound as i32,
                    format!("there is no method `{method}`"),
                );
            }
        };
        match answer {
            Ok(result) => Response::new_ok::<Value>(id, result),
            Err(error) => Response::new_err(id, ErrorCode::InvalidParams as i32, error.to_string()),
        }
    }

    /// A document and its findings, unless they are those of older text: an edit made from those would miss its place.
    fn current(&self, uri: &Url) -> Option<(&Document, Vec<Shown>)> {
        let path = path_of(uri)?;
        let document = self.documents.get(&path)?;
        Some((document, self.worker.shown(&path, document.version)?))
    }
}

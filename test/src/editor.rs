//! An editor, as far as a language server can tell.

use anyhow::{Context, Result, ensure};
use lsp_server::{Message, Notification, Request};
use lsp_types::Url;
use serde_json::{Value, json};
use std::collections::{BTreeMap, HashMap};
use std::io::BufReader;
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

pub struct Editor {
    server: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    /// Numbers the requests and the versions.
    count: i32,
    /// The last `publishDiagnostics` for each file.
    published: HashMap<String, Value>,
    /// What the server has asked to show.
    pub messages: Vec<String>,
}

pub fn uri(path: &Path) -> String {
    Url::from_file_path(path).expect("an absolute path").into()
}

impl Editor {
    pub fn start(command: &mut Command, root: &Path) -> Result<Self> {
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (input, output) = server.stdin.take().zip(server.stdout.take()).context("no pipes")?;
        let mut editor = Self {
            server,
            input,
            output: BufReader::new(output),
            count: 0,
            published: HashMap::new(),
            messages: Vec::new(),
        };
        editor.ask("initialize", json!({"capabilities": {}, "rootUri": uri(root)}))?;
        editor.tell("initialized", json!({}))?;
        Ok(editor)
    }

    pub fn tell(&mut self, method: &str, params: Value) -> Result<()> {
        Ok(Message::from(Notification::new(method.to_owned(), params)).write(&mut self.input)?)
    }

    /// The whole response.
    pub fn ask(&mut self, method: &str, params: Value) -> Result<Value> {
        self.count += 1;
        Message::from(Request::new(self.count.into(), method.to_owned(), params)).write(&mut self.input)?;
        loop {
            if let Some(response) = self.read()? {
                return Ok(response);
            }
        }
    }

    fn read(&mut self) -> Result<Option<Value>> {
        let message = serde_json::to_value(Message::read(&mut self.output)?.context("the server has ended")?)?;
        if message["method"] == "window/showMessage" {
            self.messages.push(message["params"]["message"].to_string());
            return Ok(None);
        }
        let Some(uri) = message["params"]["uri"].as_str() else { return Ok(Some(message)) };
        self.published.insert(uri.to_owned(), message["params"].clone());
        Ok(None)
    }

    /// Returns the file's diagnostics, as `edit` does.
    pub fn open(&mut self, path: &Path, text: &str) -> Result<Vec<Value>> {
        self.count += 1;
        let document = json!({"uri": uri(path), "languageId": "c", "version": self.count, "text": text});
        self.tell("textDocument/didOpen", json!({"textDocument": document}))?;
        self.wait(path, |published, version| published["version"] == version)
    }

    /// Without waiting for its findings.
    pub fn type_in(&mut self, path: &Path, text: &str) -> Result<()> {
        self.count += 1;
        let document = json!({"uri": uri(path), "version": self.count});
        self.tell("textDocument/didChange", json!({"textDocument": document, "contentChanges": [{"text": text}]}))
    }

    pub fn edit(&mut self, path: &Path, text: &str) -> Result<Vec<Value>> {
        self.type_in(path, text)?;
        self.wait(path, |published, version| published["version"] == version)
    }

    /// Reads until the last that was published for the file is `wanted`, given the latest version.
    pub fn wait(&mut self, path: &Path, wanted: impl Fn(&Value, i32) -> bool) -> Result<Vec<Value>> {
        loop {
            match self.published.get(&uri(path)).filter(|published| wanted(published, self.count)) {
                Some(published) => return Ok(published["diagnostics"].as_array().cloned().unwrap_or_default()),
                None => _ = self.read()?,
            }
        }
    }

    /// What has been published so far for each file that has diagnostics.
    pub fn diagnostics(&self) -> BTreeMap<&str, &Value> {
        let all = self.published.iter().map(|(uri, published)| (uri.as_str(), &published["diagnostics"]));
        all.filter(|(_, diagnostics)| **diagnostics != json!([])).collect()
    }

    /// The seconds of CPU time that the server and its compilers have used.
    pub fn cpu(&self) -> Result<f64> {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.server.id()))?;
        let times = stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(11).take(4);
        Ok(times.map(str::parse::<f64>).sum::<Result<f64, _>>()? / 100.0)
    }

    pub fn resident_mib(&self) -> Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.server.id()))?;
        let kib = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next());
        Ok(kib.context("no RssAnon")?.parse::<f64>()? / 1024.0)
    }

    pub fn quit(&mut self) -> Result<()> {
        self.ask("shutdown", Value::Null)?;
        self.tell("exit", Value::Null)?;
        ensure!(self.server.wait()?.success(), "the server failed");
        Ok(())
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        _ = self.server.kill();
        _ = self.server.wait();
    }
}

//! The HTTP API, each test against a server of its own on 127.0.0.1.

use crate::front::project;
use coretrace_test::workbench::Workbench;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Stdio};
use std::time::Duration;

const JSON: &str = "Host: localhost\r\nContent-Type: application/json\r\n";

struct Server {
    child: Child,
    address: String,
}

impl Server {
    fn start(bench: &Workbench, flags: &str) -> Self {
        let line =
            format!("exec ctrace --ipc serve --serve-host 127.0.0.1 --serve-port 0 --shutdown-token mytoken {flags}");
        let mut child = bench.command("sh").args(["-c", &line]).stderr(Stdio::piped()).spawn().unwrap();
        let mut first = String::new();
        BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut first).unwrap();
        let address = first.trim_end().strip_prefix("coretrace: listening on http://").expect(&first).to_owned();
        Self { child, address }
    }

    fn connect(&self, path: &str, headers: &str, length: usize) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        let head = format!("POST {path} HTTP/1.1\r\n{headers}Connection: close\r\nContent-Length: {length}\r\n\r\n");
        stream.write_all(head.as_bytes()).unwrap();
        stream
    }

    fn post(&self, path: &str, headers: &str, body: &[u8]) -> (u16, Value) {
        let (mut stream, mut answer) = (self.connect(path, headers, body.len()), String::new());
        stream.write_all(body).unwrap();
        stream.read_to_string(&mut answer).unwrap();
        let (_, json) = answer.split_once("\r\n\r\n").expect(&answer);
        (answer[9..12].parse().unwrap(), serde_json::from_str(json).expect(&answer))
    }

    fn analyse(&self, params: Value) -> (u16, Value) {
        self.post("/api", JSON, request(params).as_bytes())
    }

    fn resident_kib(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next()?.parse().ok()).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn request(params: Value) -> String {
    json!({"proto": "coretrace-1.0", "id": 7, "type": "request", "method": "run_analysis", "params": params})
        .to_string()
}

fn refusal((status, answer): (u16, Value)) -> String {
    format!("{status} {}", answer["error"]["code"].as_str().unwrap_or("accepted"))
}

fn demo() -> Value {
    json!({"input": ["demo.c"], "invoke": ["ctrace_stack_analyzer"]})
}

fn with(mut params: Value, key: &str, value: Value) -> Value {
    params[key] = value;
    params
}

#[test]
fn curl_analyses_and_shuts_down() {
    let bench = project();
    let params = json!({
        "input": ["./tests/buffer_overflow.cc"], "entry_points": ["main"], "static_analysis": true,
        "dynamic_analysis": false, "invoke": ["flawfinder"], "sarif_format": true, "report_file": "ctrace-report.txt",
        "output_file": "ctrace.out", "ipc": "serve", "ipc_path": "/tmp/coretrace_ipc", "jobs": 1, "verbose": true,
    });
    bench.write("request", &request(params));
    for header in ["Authorization: Bearer mytoken", "X-Admin-Token: mytoken"] {
        let mut server = Server::start(&bench, "");
        let curl = format!("curl --noproxy '*' -sS -X POST http://{}", server.address);
        let answer = bench.sh(&format!("{curl}/api -H 'Content-Type: application/json' -d @request")).expect(0).json();
        let result = &answer["result"];
        assert_eq!((&answer["status"], &answer["id"]), (&json!("ok"), &json!(7)), "{answer:#}");
        assert_eq!(result["gate"], json!({"fail_on": "error", "exit_code": 2, "failed_tools": [], "unread_tools": []}));
        let found = result["diagnostics"].as_array().unwrap().iter().find(|found| found["line"] == 6).unwrap();
        assert_eq!(
            [&found["file"], &found["severity"], &found["cwe"]],
            ["./tests/buffer_overflow.cc", "error", "CWE-120"]
        );
        assert_eq!(result["outputs"]["flawfinder"][0]["message"]["version"], "2.1.0");
        assert_eq!(result["sarif"], serde_json::from_str::<Value>(&bench.read("ctrace-report.txt")).unwrap());

        let port = server.address.rsplit(':').next().unwrap();
        bench.sh(&format!("coretrace-driver serve --serve-port {port}")).expect(1).says("cannot listen on");
        bench.sh(&format!("{curl}/shutdown -i -H 'X-Admin-Token: other'")).says("403 Forbidden");
        bench.sh(&format!("{curl}/shutdown -i -H '{header}'")).says("202 Accepted");
        assert_eq!(server.child.wait().unwrap().code(), Some(0));
    }
}

#[test]
fn each_bad_request_gets_its_code() {
    let bench = project();
    let server = Server::start(&bench, "--serve-cors-origin http://localhost:3000");
    let bodies: [(&[u8], _); 5] = [
        (b"{", "400 InvalidRequest"),
        (b"[]", "400 InvalidRequest"),
        (br#"{"proto": "coretrace-2.0", "method": "run_analysis"}"#, "400 UnsupportedProtocol"),
        (b"{\"proto\": \"coretrace-1.0\", \"method\": \"\xff\"}", "400 UnknownMethod"),
        (br#"{"proto": "coretrace-1.0", "method": "run_analysis", "params": 1}"#, "400 InvalidParams"),
    ];
    for (body, expected) in bodies {
        assert_eq!(refusal(server.post("/api", JSON, body)), expected);
    }
    let params = [
        ("invoke", json!([]), "400 NoAnalysisSelected"),
        ("invoke", json!(["sh"]), "400 InvalidParams"),
        ("input", json!([]), "400 MissingInput"),
        ("input", json!(["absent.c"]), "400 InvalidInput"),
        ("input", json!([1]), "400 InvalidParams"),
        ("jobs", json!(-1), "400 InvalidParams"),
        ("sarif_format", json!("yes"), "400 InvalidParams"),
        ("colour", json!(true), "400 InvalidParams"),
        ("dynamic_analysis", json!(true), "403 DynamicAnalysisDisabled"),
        ("invoke", json!(["coretrace-runtime-analyzer"]), "403 DynamicAnalysisDisabled"),
    ];
    for (key, value, expected) in params {
        assert_eq!(refusal(server.analyse(with(demo(), key, value.clone()))), expected, "{key}: {value}");
    }
    let headers = [
        (format!("{JSON}Origin: http://other.test\r\n"), "403 Unauthorized"),
        (JSON.replace("localhost", "rebound.test"), "403 Unauthorized"),
        (JSON.replace("application/json", "text/plain"), "400 InvalidRequest"),
        (format!("{JSON}Origin: http://localhost:3000\r\n"), "200 accepted"),
    ];
    for (headers, expected) in headers {
        assert_eq!(refusal(server.post("/api", &headers, request(demo()).as_bytes())), expected, "{headers}");
    }
}

#[test]
fn a_request_stays_in_the_served_folder_and_names_no_program() {
    let (bench, outside) = (project(), project());
    std::os::unix::fs::symlink(outside.path(""), bench.path("link")).unwrap();
    bench.sh("mkdir folder && ln -s ../link/demo.c folder/a.c").expect(0);
    bench.write("CMakeLists.txt", "project(mine)");
    bench.write("tool.json", r#"{"tools": {"cppcheck": {"path": "./mine"}}}"#);
    bench.write("clang.json", r#"{"stack_analyzer": {"clang": "./mine"}}"#);
    bench.write("fine.json", r#"{"analysis": {"fail_on": "none"}, "server": {"port": 1}}"#);
    let entry = json!({"directory": outside.path(""), "file": "demo.c", "command": "cc -c demo.c"});
    bench.write("build/compile_commands.json", &json!([entry]).to_string());
    let server = Server::start(&bench, "");

    let inputs = [json!([outside.path("demo.c")]), json!(["link/demo.c"]), json!(["folder"]), json!(["--clang=x"])];
    for (key, value) in inputs.map(|input| ("input", input)).into_iter().chain([("compile_commands", json!("build"))]) {
        assert_eq!(refusal(server.analyse(with(demo(), key, value.clone()))), "400 InvalidInput", "{value}");
    }
    let reports = ["link/out.txt", "new/../link/out.txt", "CMakeLists.txt", "demo.c", ".git/out.txt"];
    let others = [("config", "tool.json"), ("config", "clang.json"), ("clang", "cc"), ("compile_args", "-fplugin=x")];
    let others =
        others.into_iter().chain([("model", "link/demo.c"), ("include_dirs", "link"), ("defines", "A=\"/a\"")]);
    for (key, value) in reports.map(|report| ("report_file", report)).into_iter().chain(others) {
        assert_eq!(refusal(server.analyse(with(demo(), key, value.into()))), "400 InvalidParams", "{key}: {value}");
    }
    assert!(!outside.path("out.txt").exists() && bench.read("CMakeLists.txt") == "project(mine)");
    assert_eq!(server.analyse(with(demo(), "config", "fine.json".into())).1["result"]["gate"]["exit_code"], 0);
}

#[test]
fn the_operator_may_allow_runs() {
    let bench = project();
    let (_, answer) =
        Server::start(&bench, "--serve-allow-dynamic").analyse(with(demo(), "dynamic_analysis", true.into()));
    assert_eq!(answer["result"]["diagnostics"][0]["confirmed"], true, "{answer:#}");
}

#[test]
fn sixteen_clients_get_a_thousand_right_answers() {
    let bench = project();
    let server = Server::start(&bench, "--serve-max-body-bytes 4096");
    assert_eq!(server.analyse(demo()).0, 200);
    let oversized = vec![b' '; 300_000];
    let client = |client: usize| {
        for turn in 0..32 {
            match (client + turn) % 5 {
                0 => assert_eq!(refusal(server.post("/api", JSON, b"{\"proto\":")), "400 InvalidRequest"),
                1 => assert_eq!(refusal(server.post("/api", JSON, &oversized)), "413 InvalidRequest"),
                2 => server.connect("/api", JSON, 2000).write_all(b"{").unwrap(),
                3 => assert_eq!(server.analyse(demo()).1["result"]["diagnostics"][0]["line"], 5),
                _ => assert_eq!(
                    server.analyse(with(demo(), "input", "clean.c".into())).1["result"]["gate"]["exit_code"],
                    0
                ),
            }
        }
    };
    let round = || {
        std::thread::scope(|scope| (0..16).for_each(|number| _ = scope.spawn(move || client(number))));
        server.resident_kib()
    };
    let (warm, later) = (round(), round());
    assert!(later < warm + warm / 4 + 1024, "memory grew from {warm} to {later} KiB");
}

#[test]
fn shutdown_lets_a_running_request_finish() {
    let bench = project();
    bench.write("slow", "#!/bin/sh\necho >started; cat release; echo '<results/>' >&2\n");
    bench.write("c.json", r#"{"tools": {"cppcheck": {"path": "./slow", "timeout_s": 100}}}"#);
    bench.sh("chmod +x slow; mkfifo started release").expect(0);
    for signal in [None, Some(15)] {
        let mut server = Server::start(&bench, "--config c.json");
        std::thread::scope(|scope| {
            let running = scope.spawn(|| server.analyse(with(demo(), "invoke", "cppcheck".into())));
            bench.sh("timeout 100 cat started").expect(0);
            match signal {
                Some(signal) => _ = bench.sh(&format!("kill -{signal} {}", server.child.id())).expect(0),
                None => assert_eq!(server.post("/shutdown", &format!("{JSON}X-Admin-Token: mytoken\r\n"), b"").0, 202),
            }
            assert!((0..100).any(|_| refusal(server.analyse(json!({}))) == "503 ServerShuttingDown"));
            bench.write("release", "");
            assert_eq!(running.join().unwrap().1["result"]["gate"]["exit_code"], 0);
        });
        assert_eq!(server.child.wait().unwrap().signal(), signal);
    }
}

#[test]
fn a_compile_error_quotes_nothing_from_outside() {
    let (bench, outside) = (project(), Workbench::default());
    outside.write("secret", "hunter2 = 1\n");
    outside.write("macro", "#define SECRET \"hunter2\"\n");
    let include = |name| format!("#include \"{}\"\n", outside.path(name).display());
    bench.write("direct.c", &include("secret"));
    bench.write("expanded.c", &(include("macro") + "#include SECRET\n"));
    bench.write("own.c", "#include <stdio.h>\n#include \"absent.h\"\n");
    let server = Server::start(&bench, "");
    let (_, answer) = server.analyse(with(demo(), "input", json!(["direct.c", "expanded.c", "own.c"])));
    assert_eq!(answer["result"]["coverage"]["failed"].as_array().unwrap().len(), 3, "{answer:#}");
    assert!(!answer.to_string().contains("hunter2") && answer.to_string().contains("absent.h"), "{answer:#}");
}

#[test]
fn a_client_that_leaves_gives_up_its_slot() {
    let bench = project();
    bench.write("blocked.c", "#include \"pipe\"\n");
    let clang = format!("clang-{}", coretrace_test::scan::clangs()[0]);
    bench.write(&clang, &format!("#!/bin/sh\ncase \"$*\" in *blocked.c*) echo >started;; esac\nexec {clang} \"$@\"\n"));
    bench.sh("chmod +x clang-*; mkfifo pipe started").expect(0);
    let server = Server::start(&bench, &format!("--jobs 1 --clang ./{clang}"));
    let blocked = request(with(demo(), "input", "blocked.c".into()));
    for _ in 0..5 {
        let mut client = server.connect("/api", JSON, blocked.len());
        client.write_all(blocked.as_bytes()).unwrap();
        bench.sh("timeout 100 cat started").expect(0);
    }
    assert_eq!(server.analyse(demo()).0, 200);
}

#[test]
fn a_link_out_of_a_served_folder_is_counted_and_not_entered() {
    let (bench, outside) = (project(), Workbench::default());
    outside.write("hunter2.c", "int x;\n");
    bench.write("src/own.c", "int y;\n");
    std::os::unix::fs::symlink(outside.path(""), bench.path("src/link")).unwrap();
    let (_, answer) = Server::start(&bench, "").analyse(with(demo(), "input", "src".into()));
    assert_eq!(answer["result"]["coverage"]["skipped"][0]["name"], "src/link", "{answer:#}");
    assert!(!answer.to_string().contains("hunter2"), "{answer:#}");
}

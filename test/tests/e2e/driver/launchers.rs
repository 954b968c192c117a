//! Compiles that go through ccache, sccache and distcc give what a local compile gives.

use super::*;
use coretrace_test::scan::{clang_path, clangs, plugin_arguments};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

/// Preprocessing would move the fault's column and lose the definition from the command line.
const SOURCE: &str = "#include <stdio.h>\n#include \"limit.h\"\n\
    int main(void) {   int values[THE_LIMIT] = {0};   long at = INDEX;   values[at] = 1;   printf(\"%d\",   at); }\n";

/// A server of ours on 127.0.0.1, which ends with the test.
struct Server(Child);

impl Server {
    fn start(port: u16, command: &mut Command) -> Self {
        let server = Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        let listens = |_| {
            std::thread::sleep(Duration::from_millis(50));
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        };
        assert!((0..600).any(listens), "{command:?} does not listen");
        server
    }
}

impl Drop for Server {
    /// SIGTERM lets distccd stop its workers.
    fn drop(&mut self) {
        _ = Command::new("sh").args(["-c", &format!("kill {}", self.0.id())]).status();
        _ = self.0.wait();
    }
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Scans each version of the source twice through `launcher`, with `variables` set.
fn agrees(bench: &Workbench, variables: &str, launcher: &str) {
    bench.write("limit.h", "#define THE_LIMIT 4\n");
    bench.write("x.c", SOURCE);
    for (major, index, expected) in [(clangs()[0], 4, 2), (clangs()[0], 3, 1), (*clangs().last().unwrap(), 5, 2)] {
        let words = format!("--no-cache --clang {major} x.c -DINDEX={index}");
        let local = scan(bench, &words);
        assert_eq!(local.findings().len(), expected, "{local}");
        for _ in ["miss", "hit"] {
            let launched =
                bench.sh(&format!("{variables} coretrace-driver --format=json {words} --launcher {launcher}"));
            assert_eq!(launched.stdout, local.stdout, "{launched}");
        }
    }
}

#[test]
fn ccache() {
    let bench = Workbench::default();
    // Without it, ccache passes over files that were written within the last second.
    let variables = "CCACHE_DIR=\"$PWD/ccache\" CCACHE_SLOPPINESS=include_file_mtime,include_file_ctime";
    agrees(&bench, variables, "ccache");
    bench.sh(&format!("{variables} ccache --print-stats")).says("\ncache_miss\t3\n").says("cache_hit\t3\n");
    scan(&bench, "x.c --launcher no-such-launcher").expect(1).says("cannot find the launcher");
}

#[test]
fn sccache() {
    let (bench, port) = (Workbench::default(), free_port());
    let variables = format!("SCCACHE_DIR=\"$PWD/sccache\" SCCACHE_SERVER_PORT={port}");
    let serve = format!("{variables} SCCACHE_START_SERVER=1 SCCACHE_NO_DAEMON=1 exec sccache");
    let _server = Server::start(port, bench.command("sh").args(["-c", &serve]));
    agrees(&bench, &variables, "sccache");
    let stats = bench.sh(&format!("{variables} sccache --show-stats --stats-format=json")).json();
    assert_eq!(stats["stats"]["cache_hits"]["counts"]["C/C++"], 3, "{stats}");
}

#[test]
fn distcc() {
    let (bench, port) = (Workbench::default(), free_port());
    let serve = format!(
        "exec distccd --daemon --no-detach --listen 127.0.0.1 --allow 127.0.0.1 --port {port} --jobs 1 --nice 0 \
         --log-stderr --log-level info 2> served"
    );
    let server = Server::start(port, bench.command("sh").args(["-c", &serve]));
    agrees(&bench, &format!("DISTCC_DIR=\"$PWD\" DISTCC_HOSTS=127.0.0.1:{port} DISTCC_FALLBACK=0"), "distcc");
    drop(server);
    assert!(bench.read("served").contains("COMPILE_OK"));
}

#[test]
fn a_cmake_build_under_ccache_follows_the_plugin() {
    let bench = Workbench::default();
    bench.write("x.c", &faulty());
    bench.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nadd_library(x x.c)\n");
    let plugin = private_tree(&bench, clangs()[0]);
    let variables =
        "export CCACHE_DIR=\"$PWD/ccache\" CCACHE_SLOPPINESS=include_file_mtime,include_file_ctime; unset CT_CLANG";
    let toolchain = "--toolchain \"$(tree/bin/coretrace-driver --print toolchain)\"";
    bench.sh(&format!("{variables}; cmake -B build -G Ninja {toolchain} -DCMAKE_C_COMPILER_LAUNCHER=ccache")).expect(0);
    for (before, misses) in [(":".to_owned(), 1), (":".to_owned(), 0), (format!("echo >> {plugin}"), 1)] {
        bench
            .sh(&format!(
                "{variables}; {before}; ccache -z; ninja -C build clean; ninja -C build; ccache --print-stats"
            ))
            .expect(0)
            .says(OVERFLOW)
            .says(&format!("\ncache_miss\t{misses}\n"));
        scan(&bench, "build/libx.a").finds(&[(OVERFLOW, "x.c", 1)]);
    }
}

#[test]
fn warnings_from_ccache_say_that_a_model_may_have_changed() {
    let (bench, major) = (Workbench::default(), clangs()[0]);
    bench.write("x.c", "void drop(void *); void twice(void *p) { drop(p); drop(p); }");
    let flags = plugin_arguments(major, &["model=own.model"]).join(" ");
    let compile = |variables: &str, model: &str| {
        bench.write("own.model", &format!("version 1\n{model}\n"));
        let ccache = format!("CCACHE_DIR=\"$PWD/ccache\" {variables} ccache");
        bench.sh(&format!("{ccache} {} {flags} -g -c x.c", clang_path(major).display())).expect(0).stderr
    };
    let (harmless, releases) = ("drop(p) { }", r#"drop(p) { release("malloc", p) }"#);
    for model in [harmless, releases] {
        assert!(compile("", model).contains("does not see changes to own.model"));
    }
    assert_eq!(compile("CCACHE_EXTRAFILES=own.model", harmless), "");
    assert!(compile("CCACHE_EXTRAFILES=own.model", releases).contains("DoubleRelease"));
}

#[test]
fn a_launcher_loses_no_declaration_and_no_function() {
    let bench = Workbench::default();
    bench.write("note", "#!/bin/sh\necho >> launched; exec \"$@\"\n");
    bench.write("inline.c", &format!("inline {}", faulty()));
    bench.write("unused.cpp", "template <class T> T unused(T value) { return value; }\nint used() { return 1; }\n");
    let reports = ["", "--launcher ./note"].map(|more| {
        bench.sh(&format!("chmod +x note; coretrace-driver --no-cache --format=json inline.c unused.cpp {more}"))
    });
    assert_eq!(reports[0].stdout, reports[1].stdout);
    assert!(reports[1].stdout.contains("\"unused\"") && reports[1].stdout.contains(OVERFLOW), "{}", reports[1]);
    assert_eq!(bench.read("launched"), "\n", "only the plugin makes code of C's `inline`");

    // The two steps of a launched compile keep what one step does.
    for (major, extension) in clangs().into_iter().flat_map(|major| [(major, "c"), (major, "cpp")]) {
        let source = coretrace_test::checkout().join(format!("test/fixtures/lowering/declarations.{extension}"));
        let (source, plugin) = (source.display(), coretrace_test::plugin(major));
        let plain = format!("clang-{major} -g -w -c -o x.o");
        let ours = format!("{plain} -fplugin={0} -fpass-plugin={0} -mllvm -coretrace-scan -mllvm", plugin.display());
        let declared = |script: String| {
            let dump = bench.sh(&script).expect(0).stderr;
            Vec::from_iter(dump.lines().filter(|line| line.contains("declared @")).map(str::to_owned))
        };
        let local = declared(format!("{ours} -coretrace-dump-ir {source}"));
        let launched = declared(format!(
            "{ours} -coretrace-save-declarations=saved -fsyntax-only {source}
             {plain} -emit-llvm -Xclang=-disable-llvm-passes {source} -o x.bc
             {ours} -coretrace-declarations=saved -mllvm -coretrace-dump-ir x.bc"
        ));
        assert!(local.len() > 5);
        assert_eq!(local, launched);
    }
}

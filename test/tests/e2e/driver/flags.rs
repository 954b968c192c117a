//! Models, the config file, and the flags that steer a scan.

use super::*;

#[test]
fn macros_folders_and_arguments_reach_the_compiler() {
    let bench = Workbench::default();
    bench.write("x.c", &format!("#include <a.h>\n#include <b.h>\n{WRITES_AT_INDEX}"));
    bench.write("a/a.h", "#define INDEX (A + B)\n");
    bench.write("b/b.h", "");
    bench.write(
        "build/compile_commands.json",
        r#"[{"directory": ".", "file": "../x.c", "command": "cc -DA=0 -c ../x.c"}]"#,
    );
    for input in ["x.c", "--compdb build"] {
        let words = format!("{input} -I a --compile-arg=-Ib -D A=2 --compile-arg -DB=2");
        scan(&bench, &words).expect(2).finds(&[(OVERFLOW, "x.c", 3)]);
    }
}

#[test]
fn clangs_own_warnings_are_findings_also_from_the_cache() {
    let bench = Workbench::default();
    let source = |format: &str, size: &str, read: &str| {
        format!(
            "#include <stdio.h>\n#include <string.h>\nchar *gets(char *);\nstruct s {{ long a, b; }};\n\
             void say(long n) {{ printf(\"{format}\", n); }}\n\
             void clear(struct s *p) {{ memset(p, 0, {size}); }}\n\
             void ask(char *line) {{ {read}; }}\n"
        )
    };
    bench.write("bad.c", &source("%s", "sizeof p", "gets(line)"));
    bench.write("good.c", &source("%lld", "sizeof *p", "fgets(line, 8, stdin)"));
    let expected = [
        ("SizeofPitfall", "bad.c", 6),
        ("UnsafeFunction.DeprecatedGets", "bad.c", 7),
        ("VariadicFormatMismatch", "bad.c", 5),
    ];
    scan(&bench, "bad.c good.c").finds(&expected);
    scan(&bench, "bad.c good.c -v").says("compiled 0 of 2").finds(&expected);
    scan(&bench, "bad.c --only-function=clear").finds(&expected[..1]);
}

#[test]
fn models_are_read_and_a_bad_one_names_its_line() {
    let bench = Workbench::default();
    bench.write(
        "x.c",
        "void *open_thing(void); void close_thing(void *); void put(char *, const char *, unsigned long);\n\
         void twice(void) { void *thing = open_thing(); close_thing(thing); close_thing(thing); }\n\
         void spill(const char *from) { char to[4]; put(to, from, 8); }\n",
    );
    bench.write("things.txt", "\u{feff}# Things\r\nacquire_ret open_thing Thing\r\nrelease_arg close_* 0 Thing\r\n");
    bench.write("writes.txt", "bounded_write put 0 2\n");
    scan(&bench, "x.c").finds(&[]);
    scan(&bench, "x.c --resource-model=things.txt --buffer-model writes.txt")
        .finds(&[("MemcpyWithStackDest", "x.c", 3), ("ResourceLifetime.DoubleRelease", "x.c", 2)]);
    bench.write("things.txt", "acquire_ret open_thing Thing\n");
    scan(&bench, "x.c --resource-model=things.txt").finds(&[]);

    bench.write("bad.txt", "# first\n\nno_such_effect (\n");
    for flag in ["model", "resource-model", "escape-model", "buffer-model"] {
        scan(&bench, &format!("x.c --{flag}=bad.txt")).expect(1).says("bad.txt:3: ");
    }
    scan(&bench, "x.c --resource-model=models/resource-lifetime/generic.txt").expect(0);
    scan(&bench, "x.c --model=absent.txt").expect(1).says("cannot read the model absent.txt");
}

#[test]
fn a_config_file_gives_way_to_the_command_line() {
    let bench = Workbench::default();
    bench.write("x.c", WRITES_AT_INDEX);
    database(&bench, &[("x.c", "cc -c x.c")]);
    bench.write(
        "etc/scan.cfg",
        "\u{feff}# Settings\r\ncompile-commands = ..\r\ndefine=INDEX=4\r\nanalysis-profile=fast\r\njobs=auto  # every core\r\ntiming=on\r\n\
         quiet=false\r\nresource-cross-tu=false\r\nuninitialized-cross-tu=off\r\ncompile-ir-cache-dir=facts\r\n\
         compile-ir-format=bc\r\nresource-summary-cache-memory-only=true\r\n",
    );
    let configured = scan(&bench, "--config=etc/scan.cfg --print-effective-config").expect(2);
    configured.says("compdb=etc/..\n").says("no-resource-cross-tu=true\n").says("the fast profile").says("hotspots:");
    assert!(bench.path("etc/facts").is_dir() && !bench.path(".cache").exists());
    let words = "--config=etc/scan.cfg --print-effective-config -DINDEX=3 --analysis-profile=full --resource-cross-tu";
    let overridden = scan(&bench, words).expect(0).says("analysis-profile=full\n").says("\nresource-cross-tu=true\n");
    assert!(!overridden.stderr.contains("no-resource-cross-tu=true"), "{overridden}");

    for (line, cause) in [
        ("colours=on", "unknown key `colours`"),
        ("jobs=many", "invalid value 'many'"),
        ("timing=maybe", "`timing` is `true` or `false`"),
        ("[section]", "expected `key=value`"),
        ("version=2", "this CoreTrace reads version 1"),
    ] {
        bench.write("bad.cfg", &format!("quiet=true\n{line}\n"));
        scan(&bench, "--config bad.cfg").expect(1).says(&format!("bad.cfg:2: {cause}"));
    }
}

#[test]
fn the_effective_config_can_be_read_back() {
    let bench = Workbench::default();
    bench.write("x.c", WRITES_AT_INDEX);
    let printed = |words| {
        let said = scan(&bench, &format!("x.c --print-effective-config {words}")).expect(2).stderr;
        said.lines().filter(|line| !line.starts_with("coretrace:")).collect::<Vec<_>>().join("\n")
    };
    let first = printed("-DINDEX=4 -DOTHER --STL --jobs=3 --rules=all --exclude-dir=a,b --compdb-fast");
    bench.write("saved.cfg", &first);
    assert_eq!(printed("--config saved.cfg"), first);
}

#[test]
fn the_ir_goes_to_a_file_or_a_folder() {
    let bench = Workbench::default();
    bench.write("a/x.c", &faulty());
    bench.write("b/x.c", &sound().replace("fill", "other"));
    scan(&bench, "a/x.c --dump-ir=debug/one.ll --compile-ir-format=ll").expect(2);
    scan(&bench, "debug/one.ll").finds(&[(OVERFLOW, "x.c", 1)]);
    scan(&bench, "a/x.c b/x.c --dump-ir=all").expect(2);
    assert!(bench.read("all/x.ll").contains("@fill") && bench.read("all/x-2.ll").contains("@other"));
}

#[test]
fn the_compilers_flags_follow_two_dashes() {
    let bench = Workbench::default();
    bench.write("inc/index.h", "#define INDEX 4\n");
    bench.write("x.c", &format!("{WRITES_AT_INDEX}template <class T> concept Any = true;\n"));
    let flags = "-x c++ -std=c++20 -Wall -Werror -I inc -include index.h -MD -c -o x.o";
    scan(&bench, &format!("x.c -- {flags}")).expect(2).finds(&[(OVERFLOW, "x.c", 1)]);
    assert!(!bench.path("x.o").exists() && !bench.path("x.d").exists());
    scan(&bench, "x.c -std=c++20").expect(1).says("`-std=c++20` is a compiler's flag; give it after `--`");
}

#[test]
fn a_rule_takes_the_severity_that_it_is_given() {
    let bench = Workbench::default();
    bench.write("x.c", &format!("{}int peek(int *p) {{ return *p; }}\n", faulty()));
    scan(&bench, "x.c --severity StackBufferOverflow=warning").expect(0).says("1 warning");
    scan(&bench, "x.c --severity StackBufferOverflow=advice").expect(0).finds(&[]);
    let raised = scan(&bench, "x.c --severity StackBufferOverflow=advice --severity ConstParameterNotModified=error");
    assert_eq!(raised.expect(2).findings().iter().map(|found| found.2).collect::<Vec<_>>(), [2]);
    scan(&bench, "x.c --severity StackBufferOverflow=fatal").expect(1).says("`error`, `warning` or `advice`");
    scan(&bench, "x.c --severity StackOverfow=error").expect(1).says("there is no rule");
}

#[test]
fn gitlab_gets_findings_and_failures() {
    let bench = Workbench::default();
    bench.write("src/x.c", &faulty());
    bench.write("src/bad.c", "int = ;\n");
    let issues = scan(&bench, "./src/x.c src/bad.c --format=gitlab").expect(3).json();
    let brief = |issue: &serde_json::Value| json!([issue["check_name"], issue["severity"], issue["location"]]);
    let at = |path| json!({"path": path, "lines": {"begin": 1}});
    assert_eq!(brief(&issues[0]), json!(["AnalysisIncomplete", "blocker", at("src/bad.c")]));
    assert_eq!(brief(&issues[1]), json!([OVERFLOW, "critical", at("src/x.c")]));
    assert_ne!(issues[0]["fingerprint"], issues[1]["fingerprint"]);
}

#[test]
fn the_help_leaves_the_replaced_tools_flags_to_their_names() {
    let bench = Workbench::default();
    let help = |command: &str| bench.sh(&format!("{command} --help")).expect(0).stdout;
    assert!(
        !help("coretrace-driver").contains("--resource-model") && !help("coretrace-driver").contains("--serve-port")
    );
    assert!(
        help("stack_usage_analyzer").contains("--resource-model")
            && help("coretrace-driver serve").contains("--serve-port")
    );
}

#[test]
fn the_stacks_findings_do_not_depend_on_whether_its_figures_are_shown() {
    let bench = Workbench::default();
    let thread = "#include <pthread.h>\nvoid use(char *);\nvoid *work(void *p) { char b[40000]; use(b); return p; }\n\
        void start(pthread_t *t, pthread_attr_t *a) { pthread_attr_setstacksize(a, 20000); pthread_create(t, a, work, 0); }\n";
    let chain = "void use(char *);\nvoid a(void) { char b[5 << 20]; use(b); }\nvoid c(void) { char b[5 << 20]; use(b); a(); }\n";
    for (text, rule) in [
        (thread, "StackFrameTooLarge"),
        (chain, "StackFrameTooLarge"),
        ("void f(void) { f(); }\n", "Recursion.Unconditional"),
    ] {
        bench.write("x.c", text);
        let report = |more: &str| scan(&bench, &format!("x.c --format=human {more}")).says(rule).stdout;
        assert_eq!(report(""), report("--json-out=figures.json"));
    }
}

#[test]
fn a_model_that_fits_no_function_gets_a_warning_with_its_line() {
    let bench = Workbench::default();
    let declared = "struct Pool { void put(void *block); };\nvoid drop(int *a, int *b), stop(int code), fine(int *p);";
    bench.write("x.cpp", &format!("{declared}\nvoid f(Pool &p) {{ p.put(0); drop(0, 0); stop(1); fine(0); }}\n"));
    let lines = "dorp(a, b) {}\n\n\"Pool::put\"(block) { keep(block) }\nstop(code, text) {}\nfine(p) {}\ndrop() {}";
    bench.write("own.model", &format!("version 1\n{lines}\n"));
    bench.write("list.txt", "release_arg drop 1 Kind\nrelease_arg drop 2 Kind\n");
    let outcome = scan(&bench, "x.cpp --model own.model --resource-model list.txt")
        .expect(0)
        .says("warning: own.model:2: `dorp` names no function that this code defines or calls")
        .says("own.model:4: this model has 1 parameter, but `Pool::put` takes 2, with those that C++ hides")
        .says("own.model:5: this model has 2 parameters, but `stop` takes 1")
        .says("list.txt:2: this model has 3 parameters, but `drop` takes 2");
    assert_eq!(outcome.json()["coverage"]["caveats"].as_array().map(Vec::len), Some(4));
}

#[test]
fn an_unknown_function_on_many_paths_is_named_with_a_model_that_settles_it() {
    let bench = Workbench::default();
    let functions: String =
        (0..20).map(|at| format!("int f{at}(void) {{ int v;\nif (count() > 0) v = 1;\nreturn v; }}\n")).collect();
    bench.write("x.c", &format!("int count(void);\n{functions}"));
    let outcome = scan(&bench, "x.c").says("20 findings pass through `count`");
    let line = outcome.json()["coverage"]["caveats"][0].as_str().unwrap().rsplit('`').nth(1).unwrap().to_owned();
    bench.write("own.model", &format!("version 1\n{}\n", line.replace("LOW, HIGH", "1, 9")));
    scan(&bench, "x.c --model own.model").expect(0).finds(&[]);
}

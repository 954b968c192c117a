//! Tagged unions and downcasts, through `typechk` and `--annot`.

use coretrace_test::workbench::{Outcome, Workbench};

fn driver(bench: &Workbench, arguments: &str) -> Outcome {
    bench.run("coretrace-driver", arguments.split(' '))
}

/// The findings are just those that the file's markers name.
#[track_caller]
fn assert_marked(bench: &Workbench, file: &str, arguments: &str) {
    let (outcome, text) = (driver(bench, &format!("{arguments} --format=json")).expect(2), bench.read(file));
    let marked = (1..).zip(text.lines()).filter_map(|(at, line)| Some((at, line.split_once("// expect: ")?.1)));
    let marked: Vec<_> = marked.map(|(at, level)| format!("{file}:{at} {level} TypeConfusion.TagMismatch")).collect();
    let report = outcome.json();
    let found = report["diagnostics"].as_array().unwrap().iter().map(|it| {
        let at = &it["location"];
        format!("{}:{} {} {}", at["file"], at["startLine"], it["severity"], it["ruleId"]).replace('"', "")
    });
    let [mut found, mut marked] = [found.collect(), marked];
    found.sort();
    marked.sort();
    assert_eq!(found, marked, "{outcome}");
}

#[test]
fn payloads_are_checked_against_their_tags_by_both_commands() {
    let bench = Workbench::with("types");
    assert_marked(&bench, "values.c", "typechk --annot values.lisp values.c helpers.c");
    assert_marked(&bench, "values.c", "--annot values.lisp values.c helpers.c");
    driver(&bench, "values.c helpers.c").expect(0);
}

#[test]
fn downcasts_are_checked_and_all_adds_the_unproved() {
    let bench = Workbench::with("types");
    assert_marked(&bench, "shapes.cpp", "typechk --annot shapes.lisp shapes.cpp");
    driver(&bench, "typechk --annot shapes.lisp shapes.cpp --debug --verbose")
        .says("5 possibly unsafe cast(s) found (9 analyzed)")
        .says("1 use of tagged values could be neither proved")
        .says("casts `s` to `Square`, but its tag is 1, which stands for `Circle` [tag in {1}, allowed {2}]")
        .says("casts `s` to `Circle`, which its tag allows");
    for command in ["typechk --annot", "--annot"] {
        assert!(
            driver(&bench, &format!("{command} shapes.lisp shapes.cpp --format=sarif"))
                .stdout
                .contains("neither proved")
        );
    }
    driver(&bench, "typechk --annot shapes.lisp shapes.cpp --all").says("6 possibly unsafe cast(s) found (9 analyzed)");
}

#[test]
fn an_annotation_reads_the_same_as_windows_saves_it() {
    let bench = Workbench::with("types");
    bench.write("é saved.lisp", &format!("\u{feff}; é\r\n{}", bench.read("shapes.lisp").replace('\n', "\r\n")));
    let saved = bench.run("coretrace-driver", ["typechk", "--annot", "é saved.lisp", "shapes.cpp"]).expect(2);
    assert_eq!(saved.stdout, driver(&bench, "typechk --annot shapes.lisp shapes.cpp").stdout);
}

#[test]
fn a_bad_annotation_is_refused_with_its_place() {
    let bench = Workbench::with("types");
    for (right, wrong, message) in [
        ("$0) 2)", "$0) 1)", "3:3: this case contradicts the one at line 2: tag 1 would be both"),
        ("struct.Shape", "class.Shape", "4:16: unknown struct \"class.Shape\"; did you mean \"struct.Shape\"?"),
        ("fieldptr 0", "fieldptr 7", "4:69: unknown field 7: \"struct.Shape\" has 0 kind"),
        ("downcast shape-tag", "downcast other", "4:49: unknown refiner `other`"),
        ("Square\")))", "Square\"))", "1:1: this `(` is never closed"),
        ("(define", "(version 2)(define", "1:1: expected (version 1)"),
        ("(define", &"(".repeat(100), "1:65: lists nest deeper than 64"),
    ] {
        bench.write("bad.lisp", &bench.read("shapes.lisp").replace(right, wrong));
        driver(&bench, "typechk --annot bad.lisp shapes.cpp").expect(1).says(&format!("bad.lisp:{message}"));
    }
}

#[test]
fn one_trusted_value_is_one_finding() {
    let bench = Workbench::with("types");
    let lines = [
        "#include \"values.h\"",
        "static long whole(struct Value *v) { return v->as.integer; }",
        "long first(struct Value *v) { return whole(v); } // expect: WARNING",
        "long second(struct Value *v) { return whole(v); }",
        "long both(struct Value *a, struct Value *b) {",
        "  long sum = a->as.integer; // expect: WARNING",
        "  sum += b->as.integer; // expect: WARNING",
        "  return sum * a->as.integer; }",
        "static long either(struct Value *v, int real) { return real ? v->as.real",
        "                                                            : v->as.integer; }",
        "long third(struct Value *v, int real) { return either(v, real); } // expect: WARNING\n",
    ];
    bench.write("causes.c", &(lines.join("\n") + "struct Cursor cursor;\n"));
    assert_marked(&bench, "causes.c", "typechk --annot values.lisp --fail-on=warning causes.c");
    driver(&bench, "typechk --annot values.lisp causes.c")
        .says("causes.c:4:")
        .says("causes.c:8:")
        .says("causes.c:9:")
        .says("causes.c:10:");
}

#[test]
fn a_lone_case_still_needs_its_test() {
    let bench = Workbench::default();
    let code =
        "struct Maybe { char has; long value; };\nlong get(struct Maybe *m) { return m->has == 1 ? m->value : 0; }\n";
    bench.write("maybe.c", &format!("{code}long take(struct Maybe *m) {{ return m->value; }}\n"));
    let refiner = "(define-refiner has (cast-match ((== (deref $0) 1) i64)))";
    bench.write(
        "maybe.lisp",
        &format!("{refiner}(apply-refiner \"struct.Maybe\" (fieldptr 1) (cast has (fieldptr 0)))"),
    );
    driver(&bench, "typechk --annot maybe.lisp maybe.c").says("maybe.c:3:").says("1 possibly unsafe cast(s) found (2 ");
}

#[test]
fn a_file_that_does_not_compile_makes_the_check_incomplete() {
    let bench = Workbench::with("types");
    bench.write("broken.c", "int f(");
    driver(&bench, "typechk --annot shapes.lisp broken.c").expect(3);
}

#[test]
fn an_inferred_annotation_finds_the_odd_use() {
    let bench = Workbench::default();
    let lines = [
        "struct Cell { int uses; char kind; union { long whole; double real; char *text; } as; };",
        "void whole(struct Cell *c) { c->uses = 1; c->kind = 1; c->as.whole = 7; }",
        "void real(struct Cell *c) { c->uses = 1; c->as.real = 0.5; c->kind = 2; }",
        "double read(struct Cell *c) { switch (c->kind) {",
        "  case 1: return c->as.whole; case 2: return c->as.real; case 3: return *c->as.text; } return 0; }",
        "long odd(struct Cell *c) { return c->kind == 2 ? c->as.whole : 0; }\n",
    ];
    bench.write("cell.c", &lines.join("\n"));
    let inferred = driver(&bench, "typechk --infer cell.c").expect(0);
    let inferred = inferred.says("0x01) i64)").says("0x02) double)").says("0x03) (ptr void))").says("\"kind\"");
    bench.write("cell.lisp", &inferred.stdout);
    let found = driver(&bench, "typechk --annot cell.lisp cell.c --format=json").findings();
    assert_eq!(found, [("TypeConfusion.TagMismatch".to_owned(), "cell.c".to_owned(), 6)]);
}

#[test]
fn a_use_that_names_no_type_is_counted_as_unproved() {
    let bench = Workbench::default();
    let source = "struct V { int tag; union { long number; char text[8]; } as; }; void show(void *);
        char first(struct V *v, int at) { show(&v->as); return v->as.text[at]; }";
    bench.write("v.c", source);
    let refiner = "(define-refiner t (cast-match ((== (deref $0) 1) i64)))";
    bench.write("v.lisp", &format!("{refiner} (apply-refiner \"struct.V\" (fieldptr 1) (cast t (fieldptr 0)))"));
    driver(&bench, "typechk --annot v.lisp v.c").expect(0).says("2 uses of tagged values could be neither");
    driver(&bench, "typechk --annot v.lisp v.c --all").says("uses `v->as` through its address or as an array");
}

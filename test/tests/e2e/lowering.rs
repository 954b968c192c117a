//! What the stored facts say of C and C++, in every clang and at every level.

use coretrace_ir::{Module, TypeId, TypeKind, facts};
use coretrace_test::scan::{clang_path, clangs, plugin_arguments};
use coretrace_test::workbench::Workbench;
use std::fs;

/// The bytes of the facts in an object or a program.
pub fn section(bench: &Workbench, file: &str) -> Vec<u8> {
    let objcopy = format!("llvm-objcopy-{}", clangs()[0]);
    bench.run(objcopy, ["--dump-section", &format!("{}=facts.bin", facts::SECTION), file, "/dev/null"]).expect(0);
    fs::read(bench.path("facts.bin")).unwrap()
}

fn lower(bench: &Workbench, major: u32, arguments: &str) -> Module {
    let words = format!("-w -c -o scan.o {arguments}");
    let words = words.split(' ').map(str::to_owned).chain(plugin_arguments(major, &["scan"]));
    bench.run(clang_path(major), words).expect(0);
    let module = facts::decode(&section(bench, "scan.o")).unwrap().remove(0);
    assert_eq!(module.skipped, []);
    module
}

#[test]
fn each_marked_line_is_lowered_as_it_says() {
    let bench = Workbench::with("lowering");
    for (major, file) in clangs().into_iter().flat_map(|major| [(major, "c.c"), (major, "cpp.cpp")]) {
        for level in ["-O0", "-O2 -D_FORTIFY_SOURCE=2"] {
            let dump = lower(&bench, major, &format!("-g {level} {file}")).to_string();
            for (number, line) in (1..).zip(bench.read(file).lines()) {
                let own: Vec<_> = dump.lines().filter(|inst| inst.contains(&format!("; {number}:"))).collect();
                let has = |text| own.iter().any(|inst| inst.contains(text));
                let holds = match line.rsplit_once("// ").and_then(|(_, comment)| comment.split_once(": ")) {
                    Some(("has", text)) => has(text),
                    Some(("lacks", text)) => !has(text),
                    Some(("module", text)) => dump.contains(text),
                    _ => true,
                };
                assert!(holds, "{dump}\nclang {major} {level}, {file}:{number}: {line}\n{}", own.join("\n"));
            }
        }
    }
}

#[test]
fn optimising_and_fortifying_add_no_bodies() {
    let bench = Workbench::with("lowering");
    let defined = |level: &str| -> Vec<_> {
        let module = lower(&bench, clangs()[0], &format!("{level} c.c"));
        module.functions().map(|(id, _)| module.symbols[id].name.clone()).collect()
    };
    assert_eq!(defined("-O0"), defined("-O2 -D_FORTIFY_SOURCE=2"));
}

#[test]
fn without_debug_information_the_library_is_still_told_from_the_user() {
    let module = lower(&Workbench::with("lowering"), clangs()[0], "cpp.cpp");
    let is_system = |part: &str| {
        let (_, function) = module.functions().find(|&(id, _)| module.symbols[id].name.contains(part)).expect(part);
        module.files[function.location.file].system
    };
    assert!(is_system("8exchange") && !is_system("5twice") && !is_system("4flow"));
}

#[test]
fn unusual_code_is_lowered_whole() {
    let bench = Workbench::with("lowering");
    for major in clangs() {
        let dump = lower(&bench, major, "-g -std=c++20 unusual.cpp").to_string();
        for text in ["alias of @target", "@resolve: external address-taken", "anyof", "\"\\x01", " partial"] {
            assert!(dump.contains(text), "clang {major} lacks `{text}`");
        }
    }
}

/// From clang 20 on, the type of a C initialiser spells out its padding, and has no name.
#[test]
fn an_initialised_global_has_its_declared_type() {
    fn describe(module: &Module, ty: TypeId) -> String {
        match &module.types[ty].kind {
            TypeKind::Array { element, count } => format!("{}[{count}]", describe(module, *element)),
            TypeKind::Struct { name, fields } => {
                let fields = Vec::from_iter(fields.iter().map(|field| format!("{}@{}", field.name, field.offset)));
                format!("{name}{{{}}}", fields.join(" "))
            }
            _ => String::new(),
        }
    }
    let bench = Workbench::default();
    bench.write(
        "x.c",
        "struct op { char tag; void (*run)(void); int last; }; typedef struct { char c; long l; } Pair; void f(void);
         struct op single = {1, f, 2}, full[2] = {{1, f, 2}, {3, f, 4}}, sparse[40] = {{1, f, 2}, {3, f, 4}};
         Pair pair = {1, 2};
         void g(void) { struct op local = {1, f, 2}; local.run(); }",
    );
    let op = "struct.op{tag@0 run@8 last@16}";
    for major in clangs() {
        let module = lower(&bench, major, "-g x.c");
        for (name, expected) in [
            ("single", op.to_owned()),
            ("full", format!("{op}[2]")),
            ("sparse", format!("{op}[40]")),
            ("pair", "struct.Pair{c@0 l@8}".to_owned()),
            ("__const.g.local", op.to_owned()),
        ] {
            let global = module.symbols.values().iter().find(|it| it.name == name).and_then(|it| it.global());
            assert_eq!(describe(&module, global.expect(name).ty), expected, "`{name}` in clang {major}");
        }
    }
}

#[test]
fn other_targets_keep_their_sizes_and_byte_order() {
    let bench = Workbench::default();
    bench.write("x.c", "short pair[2] = {1, 2};\nint at(int *p, long long i) { return p[i]; }\n");
    for (target, pointer, bytes) in [
        ("thumbv7m-none-eabi", 4, r#""\x01\x00\x02""#),
        ("powerpc64-linux-gnu", 8, r#""\x00\x01\x00\x02""#),
        ("riscv32-none-elf", 4, r#""\x01\x00\x02""#),
        ("x86_64-w64-mingw32", 8, r#""\x01\x00\x02""#),
    ] {
        let module = lower(&bench, clangs()[0], &format!("--target={target} x.c"));
        assert_eq!(module.target.pointer_bytes, pointer, "{target}");
        assert!(module.to_string().contains(bytes), "{module}");
    }
}

#[test]
fn damaged_facts_are_refused_or_still_sound() {
    let sound = facts::encode(&lower(&Workbench::with("lowering"), clangs()[0], "-g c.c"));
    assert_eq!(facts::decode(&sound[..sound.len() - 1]), Err(facts::Error::Damaged));
    let mut rng = fastrand::Rng::with_seed(1);
    let mut refused = 0;
    for _ in 0..400 {
        let mut bytes = sound.clone();
        bytes[rng.usize(..sound.len())] = rng.u8(..128);
        // The dump follows every id.
        refused += facts::decode(&bytes).map_or(1, |modules| usize::from(modules[0].to_string().is_empty()));
    }
    assert!(refused > 100, "{refused}");
}

#[test]
fn declarations_reach_the_facts_by_the_arguments_of_the_ir() {
    let bench = Workbench::with("lowering");
    for major in clangs() {
        for file in ["declarations.c", "declarations.cpp"] {
            let dump = lower(&bench, major, &format!("-g {file}")).to_string();
            for line in bench.read(file).lines() {
                let declared = |text| dump.lines().any(|line| line.strip_prefix("declared @") == Some(text));
                let holds = match line.trim().strip_prefix("// ").and_then(|comment| comment.split_once(": ")) {
                    Some(("declared", text)) => declared(text),
                    Some(("declared since 21", text)) => major < 21 || declared(text),
                    Some(("module", text)) => dump.contains(text),
                    _ => true,
                };
                assert!(holds, "{dump}\nclang {major}, {file}: {line}");
            }
        }
    }
}

#[test]
fn a_build_keeps_declarations_too_and_gains_no_function() {
    let bench = Workbench::default();
    bench.write(
        "x.c",
        "__attribute__((nonnull)) void f(char *);\nstatic void unused(void) {}\nvoid g(char *p) { f(p); }\n",
    );
    for major in clangs() {
        let words = ["-c", "x.c"].map(str::to_owned).into_iter().chain(plugin_arguments(major, &["uncalled"]));
        bench.run(clang_path(major), words).expect(0);
        let dump = facts::decode(&section(&bench, "x.o")).unwrap()[0].to_string();
        assert!(
            dump.contains("declared @f: 1 parameters in 1 arguments; NonNull(0)") && !dump.contains("unused"),
            "{dump}"
        );
    }
}

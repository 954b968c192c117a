//! The language server.

use super::*;
use coretrace_test::editor::{Editor, uri};
use serde_json::Value;

const MAIN: &str = "#include <stdlib.h>\n#include \"lib.h\"\nint main(void) {\n  char *p = calloc(1, 1);\n  if (!p) return 1;\n  \
    drop(p);\n  /* é𝄞 */ int first = *p;\n  free(p);\n  return first;\n}\n";
const KEEPS: &str = "#include <stdlib.h>\nvoid drop(char *p) {}\n";
const FREES: &str = "#include <stdlib.h>\nvoid drop(char *p) { free(p); }\n";

fn project() -> Workbench {
    let bench = Workbench::default();
    bench.write("src/main.c", MAIN);
    bench.write("src/lib.h", "void drop(char *);\n");
    bench.write("src/lib.c", KEEPS);
    database(&bench, &[("src/main.c", "cc -c src/main.c"), ("src/lib.c", "cc -c src/lib.c")]);
    bench
}

/// A server that never answers fails the test instead of hanging it.
fn start(bench: &Workbench) -> Editor {
    Editor::start(bench.command("timeout").args(["300", "coretrace-driver", "lsp", "--stdio"]), &bench.path(""))
        .unwrap()
}

/// The rule and the line, from 1, of each.
fn brief(diagnostics: anyhow::Result<Vec<Value>>) -> Vec<String> {
    let one =
        |it: &Value| format!("{}:{}", it["code"].as_str().unwrap(), it["range"]["start"]["line"].as_u64().unwrap() + 1);
    diagnostics.unwrap().iter().map(one).collect()
}

fn is_empty(published: &Value) -> bool {
    published["diagnostics"] == json!([])
}

#[test]
fn unsaved_text_is_analysed_with_the_whole_program() {
    let bench = project();
    let (mut editor, main, lib) = (start(&bench), bench.path("src/main.c"), bench.path("src/lib.c"));
    assert_eq!(brief(editor.open(&lib, KEEPS)), [""; 0]);
    editor.edit(&lib, FREES).unwrap();
    let found = editor.wait(&main, |published, _| !is_empty(published)).unwrap().remove(0);
    assert_eq!((&found["code"], &found["severity"]), (&json!(USE_AFTER_RELEASE), &json!(1)));
    assert_eq!(found["range"], json!({"start": {"line": 6, "character": 24}, "end": {"line": 6, "character": 25}}));
    assert!(
        found["relatedInformation"].as_array().unwrap().iter().any(|step| step["location"]["uri"] == uri(&lib)),
        "{found}"
    );

    editor.tell("textDocument/didClose", json!({"textDocument": {"uri": uri(&lib)}})).unwrap();
    editor.wait(&main, |published, _| is_empty(published)).unwrap();
    assert_eq!(bench.read("src/lib.c"), KEEPS);
    editor.quit().unwrap();
}

#[test]
fn after_any_edit_the_server_says_what_a_new_one_would() {
    let bench = Workbench::with("builds/edits");
    database(&bench, &[("client.c", "cc -c client.c"), ("lib.c", "cc -c lib.c")]);
    let (lib, text) = (bench.path("lib.c"), bench.read("lib.c"));
    let edited = |edit: usize, lines: usize| format!("#define EDIT {edit}\n{}{text}", "\n".repeat(lines));
    let mut editor = start(&bench);
    editor.open(&lib, &edited(0, 0)).unwrap();
    for edit in 1..=7 {
        assert!(editor.diagnostics().is_empty(), "before edit {edit}: {:?}", editor.diagnostics());
        editor.edit(&lib, &edited(edit, 0)).unwrap();
        editor.edit(&lib, &edited(edit, edit)).unwrap();
        let mut command = bench.command("timeout");
        let mut new =
            Editor::start(command.args(["300", "coretrace-driver", "lsp", "--no-cache"]), &bench.path("")).unwrap();
        new.open(&lib, &edited(edit, edit)).unwrap();
        assert!(!new.diagnostics().is_empty(), "edit {edit} brings nothing");
        assert_eq!(editor.diagnostics(), new.diagnostics(), "edit {edit}");
        editor.edit(&lib, &edited(0, 0)).unwrap();
    }
}

#[test]
fn broken_text_is_named_and_only_the_last_of_many_edits_counts() {
    let bench = project();
    let (mut editor, main) = (start(&bench), bench.path("src/main.c"));
    editor.open(&main, MAIN).unwrap();
    assert_eq!(brief(editor.edit(&main, &MAIN.replace("drop(p)", "drop(p"))), ["AnalysisIncomplete:6"]);
    assert_eq!(brief(editor.edit(&main, &MAIN.replace("\"lib.h", "\"li"))), ["AnalysisIncomplete:2"]);
    for length in (0..MAIN.len()).filter(|&length| MAIN.is_char_boundary(length)) {
        editor.type_in(&main, &MAIN[..length]).unwrap();
    }
    assert_eq!(brief(editor.edit(&main, &format!("{MAIN}{}", faulty()))), [format!("{OVERFLOW}:11")]);
    assert_eq!(editor.ask("textDocument/rename", json!({})).unwrap()["error"]["code"], -32601);
}

/// The older text includes a pipe that is never written, so its compile ends only if it is stopped.
#[test]
fn a_newer_edit_stops_the_compile_of_an_older_one() {
    let bench = project();
    let (mut editor, main) = (start(&bench), bench.path("src/main.c"));
    editor.open(&main, MAIN).unwrap();
    bench.sh("mkfifo src/endless.h").expect(0);
    editor.type_in(&main, &format!("{MAIN}#include \"endless.h\"\n")).unwrap();
    // This waits until clang has opened it.
    let _pipe = std::fs::File::options().write(true).open(bench.path("src/endless.h")).unwrap();
    assert_eq!(brief(editor.edit(&main, &format!("{MAIN}{}", faulty()))), [format!("{OVERFLOW}:11")]);
}

#[test]
fn a_database_in_the_build_folder_is_found_and_an_edit_is_analysed_with_its_callers_alone() {
    let bench = project();
    bench.sh("mkdir build; mv compile_commands.json build").expect(0);
    let mut command = bench.command("timeout");
    command.args(["300", "coretrace-driver", "lsp", "--verbose", "--no-cache"]);
    command.stderr(std::fs::File::create(bench.path("log")).unwrap());
    let (mut editor, lib) = (Editor::start(&mut command, &bench.path("")).unwrap(), bench.path("src/lib.c"));
    let others = "int one(void) { return 1; }\nint two(void) { return 2; }\n";
    editor.open(&lib, &format!("{KEEPS}{others}")).unwrap();
    editor.edit(&lib, &format!("{FREES}{others}")).unwrap();
    editor.quit().unwrap();
    let log = bench.read("log");
    assert!(log.contains("reused 0 of 4 functions") && log.contains("reused 2 of 4 functions"), "{log}");
}

#[test]
fn the_parsed_headers_follow_the_editor_and_the_disk() {
    let bench = project();
    let (mut editor, main, header) = (start(&bench), bench.path("src/main.c"), bench.path("src/lib.h"));
    let declaring = |index| format!("void drop(char *);\n#define INDEX {index}\n");
    let (text, found) = (format!("{MAIN}{WRITES_AT_INDEX}"), [format!("{OVERFLOW}:11")]);
    bench.write("src/lib.h", &declaring(3));
    assert_eq!(brief(editor.open(&main, &text)), [""; 0]);
    bench.write("src/lib.h", &declaring(4));
    assert_eq!(brief(editor.edit(&main, &text)), found);
    editor.open(&header, &declaring(2)).unwrap();
    assert_eq!(brief(editor.edit(&main, &text)), [""; 0]);
    editor.edit(&header, &declaring(5)).unwrap();
    assert_eq!(brief(editor.edit(&main, &text)), found);
}

#[test]
fn the_database_and_the_suppressions_follow_the_disk() {
    let bench = project();
    bench.write("src/lib.c", WRITES_AT_INDEX);
    let with_index = |index| {
        database(
            &bench,
            &[("src/main.c", "cc -c src/main.c"), ("src/lib.c", &format!("cc -DINDEX={index} -c src/lib.c"))],
        )
    };
    with_index(3);
    let (mut editor, main, lib) = (start(&bench), bench.path("src/main.c"), bench.path("src/lib.c"));
    for _ in ["read", "remembered"] {
        editor.open(&main, MAIN).unwrap();
    }
    with_index(4);
    editor.edit(&main, MAIN).unwrap();
    assert_eq!(brief(editor.wait(&lib, |_, _| true)), [format!("{OVERFLOW}:1")]);
    editor.edit(&main, MAIN).unwrap();
    bench.write("src/lib.c", &WRITES_AT_INDEX.replace('\n', " // coretrace-ignore all: meant\n"));
    editor.edit(&main, MAIN).unwrap();
    editor.wait(&lib, |published, _| is_empty(published)).unwrap();
}

#[test]
fn gccs_branches_are_taken_in_the_parsed_headers_and_after_them() {
    let bench = project();
    bench.write("src/lib.h", "void drop(char *);\n#ifndef __clang__\n#define INDEX 4\n#endif\n");
    database(&bench, &[("src/main.c", "gcc -c src/main.c")]);
    let (mut editor, main) = (start(&bench), bench.path("src/main.c"));
    let text = format!("{MAIN}#include <math.h>\n#if __GNUC__ >= 9 && !defined __clang__\n{WRITES_AT_INDEX}#endif\n");
    assert_eq!(brief(editor.open(&main, &text)), [format!("{OVERFLOW}:13")]);
}

#[test]
fn a_headers_uncalled_function_keeps_its_finding_through_edits() {
    let bench = project();
    bench.write("src/lib.h", &format!("void drop(char *);\nstatic {}", faulty()));
    let (mut editor, main) = (start(&bench), bench.path("src/main.c"));
    editor.open(&main, MAIN).unwrap();
    for text in [format!("{MAIN}\n"), format!("{MAIN}\n\n")] {
        editor.edit(&main, &text).unwrap();
    }
    assert_eq!(brief(editor.wait(&bench.path("src/lib.h"), |_, _| true)), [format!("{OVERFLOW}:2")]);
}

#[test]
fn each_action_ends_its_finding_in_a_file_that_was_never_saved() {
    let bench = Workbench::default();
    let (mut editor, file) = (start(&bench), bench.path("new.cpp"));
    editor.open(&file, "").unwrap();
    for (statement, fix) in [("int *p = new int[2]; delete p;", "`delete[]`"), ("printf(\"é %d\", sizeof(int));", "u`")]
    {
        let text = format!("#include <stdio.h>\nvoid f() {{\n  {statement}\n}}\n");
        let found = editor.edit(&file, &text).unwrap().remove(0);
        let range = &found["range"];
        let document = json!({"uri": uri(&file)});
        let hover =
            editor.ask("textDocument/hover", json!({"textDocument": document, "position": range["start"]})).unwrap();
        assert!(
            hover["result"]["contents"]["value"].as_str().is_some_and(|page| page.contains("\n\n")),
            "{found} {hover}"
        );
        let asked = json!({"textDocument": document, "range": range, "context": {"diagnostics": []}});
        let actions = editor.ask("textDocument/codeAction", asked).unwrap()["result"].as_array().unwrap().clone();
        assert!(actions.len() == 3 && actions[0]["title"].as_str().unwrap().ends_with(fix), "{actions:?}");
        for action in actions {
            let edit = &action["edit"]["changes"][uri(&file)][0];
            let offset = |at: &Value| {
                let lines = text.split_inclusive('\n').take(at["line"].as_u64().unwrap() as usize);
                lines.map(|line| line.chars().count()).sum::<usize>() + at["character"].as_u64().unwrap() as usize
            };
            let mut edited: Vec<_> = text.chars().collect();
            edited.splice(
                offset(&edit["range"]["start"])..offset(&edit["range"]["end"]),
                edit["newText"].as_str().unwrap().chars(),
            );
            assert_eq!(brief(editor.edit(&file, &String::from_iter(edited))), [""; 0], "{action}");
        }
    }
}

/// With the recipe that the manual gives.
#[test]
fn neovim_shows_a_finding_in_an_unsaved_buffer() {
    let bench = project();
    let manual = std::fs::read_to_string(coretrace_test::checkout().join("docs/editors.md")).unwrap();
    bench.write("init.lua", manual.split("```lua\n").nth(1).unwrap().split("```").next().unwrap());
    let script = "vim.cmd('edit src/main.c')\nvim.api.nvim_buf_set_lines(0, 5, 6, true, { '  free(p);' })\n\
        vim.wait(200000, function() return #vim.diagnostic.get(0) > 0 end)\n\
        for _, found in ipairs(vim.diagnostic.get(0)) do io.stdout:write(found.code, ':', found.lnum + 1, '\\n') end\n\
        vim.cmd('qa!')\n";
    bench.write("script.lua", script);
    let homes = "XDG_CACHE_HOME=$PWD/.home XDG_DATA_HOME=$PWD/.home XDG_STATE_HOME=$PWD/.home";
    let line = format!("{homes} timeout 300 nvim --headless -n -i NONE -u init.lua -c 'luafile script.lua'");
    bench.sh(&line.replace("$PWD", "\"$PWD\"")).expect(0).says(&format!("{USE_AFTER_RELEASE}:7"));
}

#[test]
fn the_headers_are_parsed_once_and_nothing_is_left_behind() {
    let (bench, temporary) = (project(), Workbench::default());
    let mut command = bench.command("timeout");
    command.args(["300", "coretrace-driver", "lsp"]).env("TMPDIR", temporary.path(""));
    let (mut editor, main) = (Editor::start(&mut command, &bench.path("")).unwrap(), bench.path("src/main.c"));
    editor.open(&main, &format!("{MAIN}int a;\n")).unwrap();
    let precompiled = || temporary.sh("find . -name '*.pch'").stdout;
    let first = precompiled();
    editor.edit(&main, &format!("{MAIN}int b;\n")).unwrap();
    assert!(first.lines().count() == 1 && precompiled() == first, "{first}");
    editor.quit().unwrap();
    assert_eq!(temporary.sh("ls -A").stdout, "");
}

#[test]
fn what_narrows_the_analysis_is_said_once() {
    let bench = project();
    database(&bench, &[("src/lib.c", "clang-99 -march=next -c src/lib.c")]);
    let (mut editor, lib) = (start(&bench), bench.path("src/lib.c"));
    editor.open(&lib, KEEPS).unwrap();
    editor.edit(&lib, FREES).unwrap();
    assert!(
        matches!(&editor.messages[..], [only] if only.contains("clang refuses -march=next")),
        "{:?}",
        editor.messages
    );
}

//! `libcoretrace.so`: analyses and instruments code inside clang.

mod declared;
mod diagnose;
mod settings;
mod store;

use coretrace_analysis::Options;
use coretrace_finding::Place;
use coretrace_llvm::host::{FrontEnd, Plugin};
use coretrace_llvm::inkwell::module::Module;
use coretrace_llvm::output;
use coretrace_lower::guarded;
use diagnose::{Printer, say};
use settings::Settings;
use store::Assembly;

static PLUGIN: Plugin = Plugin {
    flags: &[settings::FLAGS, coretrace_instrument::FLAGS],
    front_end: FrontEnd {
        is_scan: || Settings::read().is_ok_and(|settings| settings.scan),
        wants_uncalled: || Settings::read().is_ok_and(|settings| settings.uncalled),
        is_system_header,
        saves_declared: declared::is_saved,
        save_declared: declared::save,
    },
    early,
    in_loop: coretrace_instrument::in_loop,
    middle,
    late,
};

coretrace_llvm::export_plugin!(PLUGIN);

fn is_system_header(path: &str) -> bool {
    let directory = std::env::current_dir().unwrap_or_default();
    let folders = Settings::read().map(|settings| settings.system_directories).unwrap_or_default();
    coretrace_lower::is_system_header(path.as_ref(), &directory.to_string_lossy(), &folders)
}

fn early(module: &Module) -> bool {
    or_fail(module, || {
        let settings = Settings::read()?;
        coretrace_instrument::prepare(module)?;
        // A fault of ours in reading the code must not cost the user a build.
        match guarded(|| read(module, &settings)) {
            Ok(result) => result?,
            Err(reason) if settings.scan => return Err(reason),
            Err(reason) => say(&format!("coretrace: warning: this file was not analysed: {reason}\n")),
        }
        if settings.scan {
            output::empty(module);
        }
        Ok(settings.scan || coretrace_instrument::early(module)?)
    })
}

fn middle(module: &Module) -> bool {
    instrument(module, coretrace_instrument::middle)
}

fn late(module: &Module) -> bool {
    instrument(module, coretrace_instrument::late)
}

fn instrument(module: &Module, stage: fn(&Module) -> bool) -> bool {
    // A bad flag has been reported already.
    or_fail(module, || Ok(Settings::read().is_ok_and(|it| !it.scan) && stage(module)))
}

/// Runs a pass. If it fails or panics, so does the compile, since the code may be half changed.
fn or_fail(module: &Module, pass: impl FnOnce() -> Result<bool, String>) -> bool {
    guarded(pass).flatten().unwrap_or_else(|message| {
        output::error(module, &format!("coretrace: {message}"));
        true
    })
}

/// Lowers the module, stores its facts and analyses them, unless an earlier run has.
fn read(module: &Module, settings: &Settings) -> Result<(), String> {
    let mut assembly = Assembly::of(module);
    if settings.scan {
        assembly.user.clear();
        assembly.write(module);
    }
    if !assembly.records.is_empty() || !(settings.facts || settings.dump_ir || settings.analysis.is_some()) {
        return Ok(());
    }
    let lowered = coretrace_lower::lower(module, &declared::take(settings)?, &settings.system_directories);
    if settings.dump_ir {
        say(&lowered.to_string());
    }
    if settings.facts {
        match store::record(module, &lowered) {
            Some(records) => Assembly { records, ..assembly }.write(module),
            None if settings.scan => return Err(format!("objects for {} cannot hold facts", lowered.target.triple)),
            None => {}
        }
    }
    settings.analysis.map_or(Ok(()), |options| analyze(module, &lowered, options, settings))
}

fn analyze(
    module: &Module,
    lowered: &coretrace_ir::Module,
    options: Options,
    settings: &Settings,
) -> Result<(), String> {
    let mut printer = Printer::new(module, lowered);
    for skipped in &lowered.skipped {
        let function = lowered.symbols[skipped.symbol].name.clone();
        printer.unfinished(&Place { file: lowered.source.clone(), function, ..Place::default() }, &skipped.reason);
    }
    let outcome = coretrace_analysis::analyze([lowered][..].into(), &settings::models()?, options, None, None);
    outcome.findings.iter().for_each(|finding| printer.finding(finding, settings.werror));
    outcome.unfinished.iter().for_each(|unfinished| printer.unfinished(&unfinished.place, &unfinished.reason));
    Ok(())
}

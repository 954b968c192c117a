//! Tells a driver what instrumented code has left unchecked.

use crate::platform::loader;
use crate::report::{self, Once};
use crate::{globals, options};
use core::ffi::c_char;
use coretrace_abi::event::Event;
use coretrace_abi::layout::{Exported, feature};

/// Takes the name of a global that could not be given a redzone.
pub extern "C" fn bare_global(name: *const c_char) {
    static SAID: Once = Once::new();
    SAID.note(format_args!(
        "common globals and those that a section may make a table of, such as `{}`, have no redzones",
        report::string(name)
    ));
}

/// Takes the words for an instruction whose accesses the compiler does not know.
pub extern "C" fn unknown_access(what: *const c_char) {
    static SAID: Once = Once::new();
    SAID.note(format_args!(
        "the accesses of inline assembly and of some intrinsics, such as {}, are not checked",
        report::string(what)
    ));
}

/// Takes globals of a module that has been registered. Its code is checked against its own definitions of them.
pub unsafe extern "C" fn preempted(table: *const Exported, count: usize) {
    static SAID: Once = Once::new();
    // SAFETY: the table that the plugin made.
    let table = unsafe { core::slice::from_raw_parts(table, count) };
    if let Some(global) = table.iter().find(|it| it.bound != it.own).and_then(|it| globals::near(it.own as usize)) {
        SAID.note(format_args!(
            "another module defines or copies a global of a library, such as `{}`, and is not checked to agree with it",
            report::string(global.name)
        ));
    }
}

/// What is known only once the program has run.
pub fn at_end() {
    if options::any(feature::VECTORS) && !options::any(options::ANNOTATES | options::NO_CONTAINERS) {
        report::note_limit(format_args!(
            "the spare capacity of libstdc++'s vectors is not checked behind pointers and iterators, unless all the code \
             that shares them is built with -D_GLIBCXX_SANITIZE_VECTOR"
        ));
    }
    // The loader's lock must not be held while reporting.
    let (mut modules, mut count) = ([0; 256], 0);
    loader::find_map(|image| {
        // A frame stands for the byte before it.
        modules[count] = image.start() + 1;
        count += 1;
        (count == modules.len()).then_some(())
    });
    report::event(&modules[..count], |modules| Event::Loaded { modules });
}

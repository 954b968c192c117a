//! A model in any format is refused with its line, or can be applied.

#![no_main]

use coretrace_analysis::ModelFormat::{Buffer, Escape, Native, Resource};
use coretrace_fuzz::{MODELS, SAMPLE, analyse};

libfuzzer_sys::fuzz_target!(|text: &str| {
    _ = coretrace_stack::Model::default().load("stack.model", text);
    for format in [Native, Resource, Escape, Buffer] {
        let mut models = MODELS.clone();
        match models.load(format, text) {
            Ok(()) => _ = analyse(&SAMPLE, &models),
            Err(error) => assert!((1..=text.len() + 1).contains(&error.line), "{error:?}"),
        }
    }
});

use super::survey::*;
use coretrace_ir::{Initializer, TypeKind};
use std::collections::BTreeMap;

pub const RULE: Rule = Rule {
    id: "GlobalReadBeforeWrite",
    cwe: 665,
    severity: Severity::Info,
    title: "Global array read before it is written",
    explanation: "A function reads a global array that starts as zeros before it writes the array itself, or reads one that \
        nothing writes. The first time, it sees the zeros, unless another function has run before it.\n\n\
        Give the array its first contents where it is defined, or fill it before the read.",
};

pub fn check(survey: &mut Survey) -> Vec<Finding> {
    let Survey { body, program, .. } = *survey;
    // Each global's uses in order: where, and whether it is a read.
    let mut uses = BTreeMap::<_, Vec<_>>::new();
    for (_, inst) in survey.insts().filter(|(_, inst)| !matches!(inst.op, Op::Field { .. } | Op::Element { .. })) {
        inst.op.for_each_operand(|operand| {
            if let Operand::Symbol(symbol, _) = survey.body.function.root(operand) {
                uses.entry(symbol).or_default().push((inst.location, matches!(inst.op, Op::Load { .. })));
            }
        });
    }
    let findings = uses.into_iter().filter_map(|(symbol, uses)| {
        let global = body.module.symbols[symbol].global().filter(|it| !it.constant && !it.name.is_empty())?;
        let is_array = matches!(body.module.types[global.ty].kind, TypeKind::Array { .. });
        let &(read, true) = uses.first()? else { return None };
        (is_array && global.initializer == Some(Initializer::default())).then_some(())?;
        survey.consulted.push(body.resolve(symbol));
        let name = &global.name;
        let (message, related) = match uses.iter().find(|(_, reads)| !reads) {
            Some(&(write, _)) => ("before this function writes it", vec![survey.note(write, "it may be written here")]),
            None if program.is_unchanging(body.resolve(symbol)) => ("and nothing writes it", Vec::new()),
            None => return None,
        };
        let message = format!("reads `{name}`, which starts as zeros, {message}");
        Some(Finding { related, ..survey.finding(&RULE, read, name, message) })
    });
    findings.collect()
}

//! Parameters that could be declared `const`. The four rules differ only in how the parameter is declared.

use super::survey::*;
use coretrace_ir::{Call, Passing, Table, Terminator, VariableId};

/// Defines a rule and its check.
macro_rules! const_rule {
    ($id:literal, $title:literal, $passing:pat, $advice:literal) => {
        use super::survey::*;
        use coretrace_ir::Passing;

        pub const RULE: Rule = Rule {
            id: concat!("ConstParameterNotModified.", $id),
            cwe: 398,
            severity: Severity::Info,
            title: $title,
            explanation: concat!(
                "A function only reads through this parameter, but its declaration allows it to write. Functions whose \
                address is taken, virtual ones and templates are left alone, since others fix their signatures.\n\n\
                To say so to callers, ",
                $advice,
                "."
            ),
        };

        pub fn check(survey: &mut Survey) -> Vec<Finding> {
            super::const_parameter::only_read(survey, &RULE, |passing| matches!(passing, $passing), $advice)
        }
    };
}
pub(super) use const_rule;

pub fn only_read(survey: &mut Survey, rule: &Rule, fits: impl Fn(Passing) -> bool, advice: &str) -> Vec<Finding> {
    let symbol = survey.program.entities[survey.body.entity].symbol;
    let mut parameters: Vec<_> = (0..).zip(&survey.body.function.parameters).filter(|it| fits(it.1.passing)).collect();
    if parameters.is_empty() || symbol.address_taken || symbol.name == "main" || has_fixed_signature(&symbol.name) {
        return Vec::new();
    }
    parameters.retain(|(index, parameter)| !parameter.name.is_empty() && is_only_read(survey, *index));
    let findings = parameters.into_iter().filter_map(|(_, parameter)| {
        let message = format!("nothing is written through `{}`: {advice}", parameter.name);
        Some(survey.finding(rule, parameter.location?, &parameter.name, message))
    });
    findings.collect()
}

/// A template's instance, a lambda, or a constructor or an assignment that may be the class's way to move.
fn has_fixed_signature(name: &str) -> bool {
    coretrace_finding::words::bare_name(name).contains(['<', '{', '$'])
        || name.ends_with("EOS_")
        || name.ends_with("EOS0_")
}

/// Whether the parameter is used, and only in ways that a pointer to const allows.
fn is_only_read(survey: &mut Survey, index: u32) -> bool {
    let function = survey.body.function;
    let mut home: Option<VariableId> = None;
    let mut derived: Table<InstId, bool> = vec![false; function.insts.len()].into();
    let mut is_read = false;
    let is_own = |derived: &Table<InstId, bool>, operand| match operand {
        Operand::Inst(inst) => derived[inst],
        _ => operand == Operand::Parameter(index),
    };
    for (id, inst) in survey.insts() {
        let mut uses_it = false;
        inst.op.for_each_operand(|operand| uses_it |= is_own(&derived, operand));
        match inst.op {
            Op::Get(variable) => derived[id] = home == Some(variable),
            _ if !uses_it => {}
            Op::Set(variable, _) if *home.get_or_insert(variable) == variable => {}
            Op::Field { .. } | Op::Element { .. } | Op::Phi(_) | Op::Select { .. } => derived[id] = true,
            Op::Compare { .. } => {}
            Op::Load { .. } => is_read = true,
            Op::Call(ref call) if !is_own(&derived, call.callee) => {
                let mut given = (0..).zip(&call.arguments).filter(|(_, argument)| is_own(&derived, argument.0));
                if !given.all(|(position, _)| takes_const(survey, call, position)) {
                    return false;
                }
                is_read = true;
            }
            _ => return false,
        }
    }
    let mut ends = function.blocks.values().iter().map(|block| &block.terminator);
    is_read && !ends.any(|end| matches!(*end, Terminator::Return(Some(value)) if is_own(&derived, value)))
}

/// Whether a call takes a pointer to const as this argument.
fn takes_const(survey: &mut Survey, call: &Call, position: u32) -> bool {
    use crate::models::Effect::{Drop, Keep, Reallocate, Release};
    let Operand::Symbol(callee, _) = call.callee else { return false };
    let callee = survey.body.resolve(callee);
    survey.consulted.push(callee);
    let symbol = survey.program.entities[callee].symbol;
    match symbol.body().and_then(|body| body.parameters.get(position as usize)).map(|parameter| parameter.passing) {
        Some(Passing::Pointer { to_const, .. } | Passing::Reference { to_const }) => to_const,
        Some(Passing::This) => symbol.name.starts_with("_ZNK"),
        Some(passing) => matches!(passing, Passing::Copied(_)),
        // A handle such as `FILE *` is changed without being written, so the model must read it as bytes or text.
        None => survey.program.model(callee).is_some_and(|model| {
            let takes =
                |operands: &[crate::models::Expression]| operands.iter().any(|it| it.argument() == Some(position));
            let gives_up = model
                .applies(|effect, operands| matches!(effect, Drop | Keep | Reallocate | Release) && takes(operands));
            let reads = model.applies(|effect, operands| effect.reads_memory() && takes(operands));
            reads && !gives_up && !model.writes_argument(position)
        }),
    }
}

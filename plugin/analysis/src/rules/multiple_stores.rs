use super::survey::*;
use coretrace_ir::TypeKind;
use std::collections::BTreeMap;

pub const RULE: Rule = Rule {
    id: "MultipleStoresToStackBuffer",
    cwe: 563,
    severity: Severity::Info,
    title: "Several stores into one local array",
    explanation: "A function writes the elements of a local array from several places. That is no fault, but each place \
        needs its own index checked, and one may overwrite another's work.\n\n\
        Where it reads better, fill the array in one place.",
};

pub fn check(survey: &mut Survey) -> Vec<Finding> {
    let Survey { body, .. } = *survey;
    let mut stores = BTreeMap::<_, Vec<_>>::new();
    for (_, inst) in survey.insts() {
        if let Op::Store { address, .. } = inst.op
            && let Operand::Slot(slot) = survey.body.function.root(address)
        {
            stores.entry(slot).or_default().push(inst.location);
        }
    }
    let findings = stores.into_iter().filter_map(|(slot, mut places)| {
        let slot = &body.function.slots[slot];
        let declared = slot.location.filter(|_| matches!(body.module.types[slot.ty].kind, TypeKind::Array { .. }))?;
        // Those on the declaration's line are its initialiser.
        places.retain(|place| place.line != declared.line);
        places.dedup();
        let message = format!("`{}` is written at {} places", slot.name, places.len());
        let related = places.iter().map(|&place| survey.note(place, "written here")).collect();
        (places.len() > 1).then(|| Finding { related, ..survey.finding(&RULE, declared, &slot.name, message) })
    });
    findings.collect()
}

use super::deviant;
use super::prelude::*;
use crate::program::{Disposal, Forgotten, Program};
use coretrace_finding::Finding;

pub const RULE: Rule = Rule {
    id: "ResourceLifetime.MissingDestructorRelease",
    cwe: 772,
    severity: Severity::Error,
    title: "Destructor does not release a member",
    explanation: "A constructor acquires memory or a handle into its object, and the destructor does not release it. That is a \
        warning if some other function releases it, and advice if that one also releases the object. In C, a \
        function releases a struct, and nothing in the program releases a member that is only ever given new resources.\n\n\
        Release it in the destructor, or hold it in a smart pointer.",
};

pub fn check(event: &Event, query: &Query) -> Option<Draft> {
    let Event::Undestroyed { object, made, destructor, disposal } = *event else { return None };
    let name = query.object(object);
    let severity = match disposal {
        None => Severity::Error,
        Some(Disposal::Apart) => Severity::Warning,
        Some(Disposal::WithHolder) => Severity::Info,
    };
    let message =
        format!("`{}` does not release {}", query.function(destructor), quoted(&name, "what is acquired here"));
    Some(
        Draft::new(&RULE, message)
            .subject(name)
            .at(made)
            .since(made)
            .severity(severity)
            .unless(query.arose_in_library(made), Filter::Library),
    )
}

pub fn forgotten(program: &Program, forgotten: Forgotten) -> Finding {
    let Forgotten { release, is_of_holder, member, evidence, is_released_elsewhere } = forgotten;
    let what = if is_of_holder { "the object, but not its member" } else { "other members, but not" };
    let message = format!("`{}` releases {what} `{member}`", program.display_name(release.0));
    let note =
        if is_released_elsewhere { "another destructor releases it here" } else { "the member gets a resource here" };
    deviant::finding(program, &RULE, release, (member, message), &[evidence], note)
}

use super::deviant;
use super::prelude::*;
use crate::program::{Program, Setter};
use coretrace_finding::Finding;

pub const RULE: Rule = Rule {
    id: "ResourceLifetime.MissingRelease",
    cwe: 772,
    severity: Severity::Error,
    title: "Resource is not released",
    explanation: "Memory, a stream, a descriptor or a modelled handle is acquired, and on some path the function ends with \
        nothing left that refers to it. A leak that happens only when memory runs out, or when a callee throws, is a \
        warning. So is keeping on one path what the function releases on the others, and overwriting a member that owns \
        what it points to. What `main` still holds when it returns is no leak.\n\n\
        Release it on every way out, or hand it to an owner.",
};

pub fn check(event: &Event, query: &Query) -> Option<Draft> {
    let Event::Leak { object, made, spared, lent, thrown, exit, is_held_by_main, is_unavoidable } = *event else {
        return omitted(event, query).or_else(|| overwritten(event, query)).or_else(|| left_behind(event, query));
    };
    let name = query.object(object);
    let source = query.called_at(made).map_or(String::new(), |function| format!(" from `{function}`"));
    let what = name.as_ref().map_or(format!("the resource{source}"), |name| format!("`{name}`{source}"));
    let draft = Draft::new(&RULE, format!("{what} is not released on every path")).subject(name).at(made).since(made);
    let draft = draft
        .note(thrown.unwrap_or(0), "an exception is thrown here")
        .note(lent.unwrap_or(0), "this call is taken not to keep it")
        .note_here("the function ends here without releasing it")
        .exit(exit)
        .unless(query.arose_in_library(made), Filter::Library)
        .unless(is_held_by_main, Filter::HeldAtExit);
    let draft = match spared {
        Some((call, callee)) => {
            let name = query.function(callee);
            draft
                .note(call, format!("it is last given to `{name}`"))
                .related(query.definition(callee), format!("`{name}` does not release it"))
        }
        None => draft,
    };
    // Most calls of a program that throws can do so. The cure is one owner for the resource, whichever of them it is.
    if thrown.is_some_and(|thrown| !query.is_own_throw(thrown)) {
        let severity = if query.follows_failed_allocation() { Severity::Info } else { Severity::Warning };
        return Some(draft.cause(made).severity(severity));
    }
    if is_unavoidable {
        return Some(draft.whatever_path().severity(Severity::Warning));
    }
    Some(if lent.is_some() || query.follows_failed_allocation() { draft.severity(Severity::Warning) } else { draft })
}

fn omitted(event: &Event, query: &Query) -> Option<Draft> {
    let Event::Omitted { local, since, released, exit } = *event else { return None };
    let name = query.expression(local);
    let source = query.called_at(since).map_or(String::new(), |function| format!(" from `{function}`"));
    let message = format!("{}{source} is released on other paths, but not on this one", quoted(&name, "the resource"));
    let draft = Draft::new(&RULE, message).subject(name).at(since).since(since).severity(Severity::Warning);
    let draft = draft.note(released, "it is released here").note_here("the function ends here without releasing it");
    Some(draft.exit(exit).unless(query.is_main(), Filter::HeldAtExit))
}

fn overwritten(event: &Event, query: &Query) -> Option<Draft> {
    let Event::Overwritten { address, made, released, tested, exit } = *event else { return None };
    let name = query.member(address);
    let message = format!("{} is overwritten, and what it pointed to is not released", quoted(&name, "a pointer"));
    let draft = Draft::new(&RULE, message).subject(name).at(made).since(made).severity(Severity::Warning).cause(made);
    let draft = draft.note(released.unwrap_or(0), "it is released here, on another path");
    let draft = draft.note(tested.unwrap_or(0), "this test finds that it holds something");
    Some(draft.note_here("the function ends here without releasing it").exit(exit))
}

fn left_behind(event: &Event, query: &Query) -> Option<Draft> {
    let Event::LeftBehind { object, made, released, exit } = *event else { return None };
    let name = query.object(object);
    let message =
        format!("{} is released on other failures, but left behind on this one", quoted(&name, "the resource"));
    let draft = Draft::new(&RULE, message).subject(name).at(made).since(made).severity(Severity::Warning);
    Some(
        draft
            .note(released, "it is released here")
            .note_here("the function fails here without releasing it")
            .exit(exit),
    )
}

pub fn careless_setter(program: &Program, Setter { store, member, release }: Setter) -> Finding {
    let message = format!("`{}` overwrites `{member}` without releasing what it holds", program.display_name(store.0));
    deviant::finding(program, &RULE, store, (member, message), &[release], "the member is released here")
}

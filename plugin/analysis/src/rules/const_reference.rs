super::const_parameter::const_rule!(
    "Reference",
    "Reference that could be const",
    Passing::Reference { to_const: false },
    "declare it as a reference to const"
);

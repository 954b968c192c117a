super::const_parameter::const_rule!(
    "Pointer",
    "Pointer that could point to const",
    Passing::Pointer { to_const: false, itself_const: false },
    "declare it as a pointer to const"
);

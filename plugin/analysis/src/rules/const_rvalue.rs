super::const_parameter::const_rule!(
    "ReferenceRvaluePreferValue",
    "Rvalue reference that is never moved from",
    Passing::RvalueReference,
    "take it by value or as a reference to const"
);

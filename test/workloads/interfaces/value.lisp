(define-refiner value-tag (cast-match
  ((== (deref $0) 0) i64)
  ((== (deref $0) 1) (ptr i8))))
(apply-refiner "struct.value" (fieldptr "as") (cast value-tag (fieldptr "tag")))

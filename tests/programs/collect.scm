; Allocates under Guile, and then asks for one collection. With `forever` it never stops.
(define kept (make-vector 500))

(define (allocate rounds)
  (do ((i 0 (1+ i))) ((eqv? i rounds))
    (vector-set! kept (modulo i (vector-length kept)) (make-list 1000 i))))

(display "ready\n")
(force-output)
(when (member "forever" (command-line)) (allocate #f))
(read-char)
(display "traced from here\n" (current-error-port))
(force-output (current-error-port))
(allocate 10000)
(gc)

#lang racket/base
;; For each number on stdin, allocates that many cycles, keeping the latest.
(define kept (make-vector 10000 #f))
(for ([line (in-lines)])
  (for ([i (in-range (string->number line))])
    (define cycle (mcons (number->string i) #f))
    (set-mcdr! cycle cycle)
    (vector-set! kept (modulo i (vector-length kept)) cycle))
  (displayln "done")
  (flush-output))

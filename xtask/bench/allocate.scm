; For each number on stdin, allocates that many cycles, keeping the latest.
(define kept (make-vector 10000))

(do ((amount (read) (read))) ((eof-object? amount))
  (do ((i 0 (1+ i))) ((= i amount))
    (let ((cycle (list (number->string i))))
      (set-cdr! cycle cycle)
      (vector-set! kept (modulo i (vector-length kept)) cycle)))
  (display "done\n")
  (force-output))

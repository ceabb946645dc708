#lang racket/base
;; Grows its heap in the main place and in as many more as its argument says. After the line
;; `go` on stderr come the collections of that work. On stdout it gives the wall time of each in
;; milliseconds, which the text of the log does not hold.

(require racket/place)

(define (churn rounds)
  (for/fold ([kept '()]) ([round rounds])
    (define garbage (for/list ([i 20000]) (make-vector 8 i)))
    (if (zero? (remainder round 10))
        (list* garbage (make-phantom-bytes 500000) kept)
        kept)))

(define (start-place)
  (place channel (churn 150)))

(define (print-durations receiver)
  (define event (sync/timeout 0 receiver))
  (when event
    (define info (struct->vector (vector-ref event 2)))
    (printf "took ~a\n" (- (vector-ref info 10) (vector-ref info 9)))
    (print-durations receiver)))

(module+ main
  (define places (string->number (vector-ref (current-command-line-arguments) 0)))
  ;; With an empty nursery, nothing is collected between here and the line `go`.
  (collect-garbage 'minor)
  (define receiver (make-log-receiver (current-logger) 'debug 'GC))
  (displayln "ready")
  (flush-output)
  (void (read-line))
  (eprintf "go\n")

  (define others (for/list ([_ places]) (start-place)))
  (define kept (churn 400))
  (for-each place-wait others)
  ;; While it runs, the main place may take every collection. Asleep, it can take none.
  (unless (zero? places) (place-wait (start-place)))
  (collect-garbage)
  (printf "kept ~a\n" (length kept))
  (print-durations receiver))

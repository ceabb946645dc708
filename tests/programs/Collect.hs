-- | Builds maps on two threads. With the argument @forever@ it never stops.
module Main (main) where

import Control.Concurrent (forkIO, newEmptyMVar, putMVar, takeMVar)
import Control.Exception (evaluate)
import Control.Monad (forM_, when)
import qualified Data.Map.Strict as Map
import Foreign.Marshal.Alloc (allocaBytes)
import System.Environment (getArgs)
import System.IO (hFlush, hPutStrLn, isEOF, stderr, stdout)
import System.Mem (performGC)

build :: Int -> IO ()
build size = do
  _ <- evaluate (Map.fromList [(key * 7919 `mod` size, key) | key <- [1 .. size]])
  pure ()

main :: IO ()
main = do
  arguments <- getArgs
  performGC
  putStrLn "ready" >> hFlush stdout
  when (arguments == ["forever"]) (forM_ [100000 ..] build)
  _ <- isEOF
  hPutStrLn stderr "traced from here"
  done <- newEmptyMVar
  _ <- forkIO (build 100000 >> putMVar done ())
  build 200000
  takeMVar done
  -- A peak of memory, which the next collection gives back before it ends.
  allocaBytes (256 * 1024 * 1024) (const (pure ()))
  performGC

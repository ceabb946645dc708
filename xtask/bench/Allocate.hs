-- | For each number on stdin, allocates that many strings, keeping the latest.
module Main (main) where

import Control.Monad (forM_)
import Data.Array.IO (IOArray, newArray, writeArray)
import System.IO (hFlush, stdout)

main :: IO ()
main = do
  kept <- newArray (0, 9999) "" :: IO (IOArray Int String)
  amounts <- map read . lines <$> getContents
  forM_ amounts $ \amount -> do
    forM_ [1 .. amount] $ \i ->
      let label = show i in length label `seq` writeArray kept (i `mod` 10000) label
    putStrLn "done" >> hFlush stdout

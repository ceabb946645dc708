// Keeps items in a queue: see tests/src/keeper.rs. They lie in the heap, or native.
using System;
using System.Collections.Generic;
using System.IO;
using System.Runtime.InteropServices;
using System.Threading;

static class Keep
{
    static volatile object? garbage;

    static object Item(string place)
    {
        var bytes = new byte[1000];
        if (place == "heap")
        {
            return bytes;
        }
        IntPtr native = Marshal.AllocHGlobal(bytes.Length);
        Marshal.Copy(bytes, 0, native, bytes.Length);
        return native;
    }

    static void Main(string[] arguments)
    {
        long rate = long.Parse(arguments[1]), first = long.Parse(arguments[2]), most = long.Parse(arguments[3]);
        var queue = new Queue<object>();
        long start = Environment.TickCount64;
        for (long made = 0; ; Thread.Sleep(10))
        {
            for (; made < first + (Environment.TickCount64 - start) * rate / 1000; made++)
            {
                queue.Enqueue(Item(arguments[0]));
                if (queue.Count > most)
                {
                    queue.Dequeue();
                }
            }
            for (int i = 0; i < 300; i++)
            {
                garbage = new byte[1000];
            }
            if (File.Exists("measure"))
            {
                File.Delete("measure");
                GC.Collect();
                Console.WriteLine($"live {GC.GetGCMemoryInfo().HeapSizeBytes}");
            }
        }
    }
}

// Handles orders at a steady pace, keeps the latest ones, and logs each pause.
using System;
using System.Threading;

static class Orders
{
    static readonly object[][] Latest = new object[8][];
    static long logged;

    static object[] Handle()
    {
        var lines = new object[5000];
        for (int i = 0; i < lines.Length; i++)
        {
            var line = new int[20];
            for (int step = 0; step < 40; step++) line[step % 20] += step * i;
            lines[i] = line;
        }
        return lines;
    }

    // An order allocates too little for two collections, so none is missed.
    static void LogPause()
    {
        if (logged == (logged = GC.CollectionCount(0))) return;
        foreach (var pause in GC.GetGCMemoryInfo().PauseDurations)
            if (pause > TimeSpan.Zero) Console.WriteLine($"paused {pause.TotalMilliseconds:F3} ms");
    }

    static void Main()
    {
        Console.WriteLine("ready");
        for (int order = 0; ; order++)
        {
            Latest[order % Latest.Length] = Handle();
            LogPause();
            Thread.Sleep(1);
        }
    }
}

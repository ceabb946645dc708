// Allocates, and prints what an EventListener and GC.GetGCMemoryInfo said of its collections. With
// the argument `forever` it only allocates and collects, with `suspend` it stops for other
// purposes, and with `pressure` it has the runtime induce a collection.
using System;
using System.Collections.Generic;
using System.Diagnostics.Tracing;
using System.Threading;

sealed class Listener : EventListener
{
    const EventKeywords GcKeyword = (EventKeywords)1;
    public static readonly List<string> Lines = new();
    public static readonly ManualResetEventSlim HasSeenLast = new();
    public static long LastIndex = long.MaxValue;
    static long index;

    protected override void OnEventSourceCreated(EventSource source)
    {
        if (source.Name == "Microsoft-Windows-DotNETRuntime")
            EnableEvents(source, EventLevel.Informational, GcKeyword);
    }

    protected override void OnEventWritten(EventWrittenEventArgs e)
    {
        long Field(string name) => Convert.ToInt64(e.Payload![e.PayloadNames!.IndexOf(name)]);
        if (HasSeenLast.IsSet) return;
        long ns = e.TimeStamp.Ticks % TimeSpan.TicksPerDay * 100;
        switch (e.EventName?.Split('_')[0])
        {
            case "GCSuspendEEBegin":
                Lines.Add($"suspend {ns} {Field("Reason")}");
                break;
            case "GCSuspendEEEnd":
                Lines.Add($"suspended {ns}");
                break;
            case "GCStart":
                index = Field("Count");
                Lines.Add($"start {ns} {index} {Field("Depth")} {Field("Reason")}");
                break;
            case "GCEnd":
                Lines.Add($"end {ns} {Field("Count")}");
                break;
            case "GCRestartEEEnd":
                Lines.Add($"restarted {ns}");
                if (index >= Volatile.Read(ref LastIndex)) HasSeenLast.Set();
                break;
        }
    }
}

static class Collect
{
    static readonly object[][] Kept = new object[2000][];
    static readonly Dictionary<long, GCMemoryInfo> Infos = new();

    static void Allocate(int round)
    {
        var objects = Kept[round % Kept.Length] = new object[500];
        for (int i = 0; i < objects.Length; i++) objects[i] = new byte[40];
        if (round % 500 == 0) GC.KeepAlive(new byte[2_000_000]);
    }

    static void NoteLatest()
    {
        foreach (var kind in new[] { GCKind.Ephemeral, GCKind.FullBlocking, GCKind.Background })
        {
            // One that was meant for the background, and blocked, leaves a false record there.
            var info = GC.GetGCMemoryInfo(kind);
            if (kind != GCKind.Background || !Infos.ContainsKey(info.Index))
                Infos[info.Index] = info;
        }
    }

    static void Work()
    {
        for (int round = 0, seen = 0; round < 8000; round++)
        {
            Allocate(round);
            if (round % 2000 == 1000) GC.Collect(2, GCCollectionMode.Forced, blocking: false);
            if (round % 2000 == 1999) GC.Collect(round / 2000 % 2);
            if (seen != (seen = GC.CollectionCount(0))) NoteLatest();
        }
    }

    // Asks for one collection in the way in which the runtime then induces another by itself.
    static void AddPressure()
    {
        GC.Collect(2, GCCollectionMode.Forced, blocking: false);
        GC.Collect();
        for (int before = GC.CollectionCount(2); GC.CollectionCount(2) == before; Thread.Sleep(1))
            GC.AddMemoryPressure(100_000_000);
    }

    static void Main(string[] arguments)
    {
        string mode = string.Concat(arguments);
        GC.Collect();
        Console.WriteLine("ready");
        for (int round = 0; mode == "forever"; round++)
        {
            Allocate(round);
            if (round % 3000 == 0) GC.Collect(2, GCCollectionMode.Forced, blocking: false);
        }
        Console.ReadLine();
        using var listener = new Listener();
        if (mode == "suspend") GC.GetTotalAllocatedBytes(precise: true);
        else if (mode == "pressure") AddPressure();
        else Work();

        // The first waits for any background collection. After the second nothing needs another.
        GC.Collect();
        Volatile.Write(ref Listener.LastIndex, GC.CollectionCount(0) + 1);
        GC.Collect();
        NoteLatest();
        Listener.HasSeenLast.Wait();
        Listener.Lines.ForEach(Console.WriteLine);
        foreach (var info in Infos.Values)
        {
            long before = 0;
            foreach (var generation in info.GenerationInfo) before += generation.SizeBeforeBytes;
            Console.WriteLine($"info {info.Index} {(info.Concurrent ? 1 : 0)} {before} "
                + $"{info.HeapSizeBytes} {info.PromotedBytes} {info.TotalCommittedBytes}");
        }
    }
}

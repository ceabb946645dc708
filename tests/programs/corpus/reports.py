"""A Django application that loads a wide table for each request. THRESHOLD is the collector's."""

import gc
import os

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.http import HttpRequest, HttpResponse
from django.urls import path

from common import leave_cycles, log_pauses

COLUMNS = [f"column {number}" for number in range(150)]


def report(_request: HttpRequest) -> HttpResponse:
    table = [list(COLUMNS) for _ in range(1500)]
    leave_cycles()
    return HttpResponse(f"ok {len(table)}")


urlpatterns = [path("", report)]
settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"])
application = get_wsgi_application()
gc.collect()
gc.set_threshold(int(os.environ["THRESHOLD"]))
log_pauses()

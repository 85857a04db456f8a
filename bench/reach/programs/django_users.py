"""Imports and then tidies user accounts, with Django's own models and default settings.

usage: django_users.py setup|work, on the database that libpq's environment names
"""

import os
import sys

import django
from django.conf import settings
from django.core.management import call_command
from django.utils import timezone

USERS = 5000


def work() -> None:
    from django.contrib.auth.models import Group, User

    group = Group.objects.create(name="imported")
    keys = [
        User.objects.create(
            username=f"user{n}",
            email=f"user{n}@example.org",
            last_name=f"O'Name {n}",
            is_staff=n % 50 == 0,
            last_login=None if n % 3 == 0 else timezone.now(),
        ).pk
        for n in range(USERS)
    ]
    for key in keys:
        User.groups.through.objects.create(user_id=key, group=group)
    for key in keys:
        user = User.objects.get(pk=key)
        user.first_name = f"First {key}"
        user.save()
    for key in keys[::2]:
        User.objects.filter(pk=key).update(is_active=False)
    for n in range(USERS):
        User.objects.filter(username=f"user{2 * n}").exists()
    for key in keys[::2]:
        User.groups.through.objects.filter(user_id=key, group=group).delete()


if __name__ == "__main__":
    settings.configure(
        DATABASES={
            "default": {"ENGINE": "django.db.backends.postgresql", "NAME": os.environ["PGDATABASE"]}
        },
        INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes"],
    )
    django.setup()
    if sys.argv[1] == "setup":
        call_command("migrate", verbosity=0)
    else:
        work()

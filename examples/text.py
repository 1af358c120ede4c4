"""Sort support messages into queues, and see why. The messages are made up."""

from djcore import JointDensityClassifier

messages = {
    "billing": [
        "I was charged twice for my subscription this month",
        "Please send me the invoice for March",
        "My card was declined but the payment still went through",
        "How do I get a refund for the unused months?",
        "The invoice shows the wrong amount of tax",
        "Why did the price of my subscription go up?",
        "I cancelled last week and was still charged",
        "Can the refund go to a different card?",
    ],
    "delivery": [
        "My parcel has not arrived yet",
        "The tracking page has said in transit for a week",
        "The courier left the parcel at the wrong address",
        "Can I change the delivery address for my order?",
        "The box arrived damaged and open",
        "When will my order be shipped?",
        "Tracking says delivered but there is no parcel",
        "I missed the courier, when is the next delivery?",
    ],
    "login": [
        "I forgot my password and cannot sign in",
        "The reset link in the email has expired",
        "My account is locked after too many attempts",
        "The verification code never reaches my phone",
        "How do I change the email on my account?",
        "The app says my password is wrong",
        "I cannot sign in since I got a new phone",
        "Please reset the verification for my account",
    ],
}
texts = [text for examples in messages.values() for text in examples]
labels = [label for label, examples in messages.items() for _ in examples]

# With a few hundred messages or more, JointDensityClassifierCV("text") tunes itself.
model = JointDensityClassifier("text").fit(texts, labels)

for label, words in zip(model.classes_, model.top_features(3), strict=True):
    print(f"{label}: {', '.join(words)}")

new = [
    "You charged my card twice, I want a refund",
    "Where is my parcel? The tracking has not moved",
    "Locked out, and the password reset does nothing",
]
chances = model.predict_proba(new).max(axis=1)
reasons = model.explain(new).top(3)
for text, label, chance, words in zip(new, model.predict(new), chances, reasons, strict=True):
    print(f"\n{text}\n  -> {label} ({chance:.0%})")
    print("  " + ", ".join(f"{word} {share:+.1f}" for word, share in words))

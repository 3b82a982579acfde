"""Patched copies of ImageJ and toolkit classes, which call a listener instead of prompting.

Fiji's headless mode uses the same technique. The copies are cached, and precede the originals on
the class path. No code that computes a pixel or a measurement is changed. `listener.MacroListener`
handles the events that are named here.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pyfijimorph.bridge.jars import list_class_names
from pyfijimorph.bridge.jvm import get_java_class

HOOK_CLASS = "pyfijimorph.Hook"
TRANSFORMER_CLASS = "pyfijimorph.PluginTransformer"
_CACIO_PACKAGE = "com.github.caciocavallosilano.cacio"
_PROPERTY_CLASS = "pyfijimorph.Property"  # replaces a class that Java 24 removed
# By class name: the superclass or interface, then the source of each member.
_NEW_CLASSES = {
    _PROPERTY_CLASS: (
        "java.security.PrivilegedAction",
        "private String name;",
        "private String defaultValue;",
        "public Property(String name) { this.name = name; }",
        "public Property(String name, String value) { this.name = name; defaultValue = value; }",
        "public Object run() { return System.getProperty(name, defaultValue); }",
    ),
    HOOK_CLASS: (
        "java.lang.Object",
        "public static java.util.function.BiFunction listener;",
        "public static Object unusedImage;",  # the input image, until a command uses it
        "public static void markUsed(Object used) { if (used == unusedImage) unusedImage = null; }",
        # The Python listener can't throw ImageJ's cancellation exception, so it returns false.
        """public static String dispatch(String event, Object[] arguments) {
            Object reply = listener == null ? null : listener.apply(event, arguments);
            if (Boolean.FALSE.equals(reply)) throw new RuntimeException("Macro canceled");
            return (String) reply;
        }""",
    ),
    # `plugin_classes.watch_plugin_classes` sets its fields.
    TRANSFORMER_CLASS: (
        "java.lang.instrument.ClassFileTransformer",
        "public static java.nio.file.Path directory;",
        "public static javassist.ClassPool pool;",
        "public static java.util.Queue names;",
        "public static java.util.function.Consumer listener;",
        f"""public byte[] transform(ClassLoader loader, String name, Class redefined,
                java.security.ProtectionDomain domain, byte[] content) {{
            if (name == null || domain == null || domain.getCodeSource() == null) return null;
            java.net.URL location = domain.getCodeSource().getLocation();
            if (!new java.io.File(location.toURI()).toPath().startsWith(directory)) return null;
            javassist.CtClass plugin = pool.makeClass(
                new java.io.ByteArrayInputStream(content), false);
            if (plugin.getClassInitializer() == null) {{
                names.add(plugin.getName());
                return null;
            }}
            plugin.getClassInitializer().insertAfter("{TRANSFORMER_CLASS}.listener.accept("
                + "java.lang.invoke.MethodHandles.lookup().lookupClass());");
            return plugin.toBytecode();
        }}""",
    ),
    # Drops paint and input events. A late focus event would change the active image.
    "pyfijimorph.Events": (
        "java.awt.EventQueue",
        """protected void dispatchEvent(java.awt.AWTEvent event) {
            boolean isIgnored = event instanceof java.awt.event.FocusEvent
                || event instanceof java.awt.event.PaintEvent
                || event instanceof java.awt.event.ItemEvent
                || event instanceof java.awt.event.ActionEvent
                || event instanceof java.awt.event.AdjustmentEvent
                || event.getID() >= java.awt.event.WindowEvent.WINDOW_ACTIVATED
                    && event.getID() <= java.awt.event.WindowEvent.WINDOW_LOST_FOCUS
                || event.getID() == 1006;  // Java's own wrapper of a window's focus event
            if (!isIgnored) super.dispatchEvent(event);
        }""",
    ),
}


def _format_hook_call(event: str, *arguments: str) -> str:
    """Return a Java expression that sends `event` and `arguments` to the listener."""
    argument_array = f"new Object[] {{{', '.join(arguments)}}}" if arguments else "new Object[0]"
    return f'{HOOK_CLASS}.dispatch("{event}", {argument_array})'


def _format_file_dialog_body(event: str) -> str:
    return f"""{{ java.io.File file = new java.io.File({_format_hook_call(event, "$1", "$3")});
        this.dir = file.getParent() + java.io.File.separator; this.name = file.getName(); }}"""


_DIRECTORY_DIALOG_BODY = (
    f"this.directory = {_format_hook_call('directory_dialog', '$1')} + java.io.File.separator;"
)
# By class name: (method, operation, Java source). `$1` is the method's first argument.
# A method that an older ImageJ lacks is skipped.
_PATCHES: dict[str, list[tuple[str, str, str]]] = {
    "ij.IJ": [
        ("error/2", "before", f"if (!redirectErrorMessages) {_format_hook_call('error', '$2')};"),
        ("showMessage/2", "body", f"{_format_hook_call('message', '$1', '$2')};"),
        ("handleException", "body", f"{_format_hook_call('exception', '$1')};"),
        ("log", "before", f"{_format_hook_call('log', '$1')};"),
        ("beep", "body", "return;"),
        ("getImage", "after", f"{HOOK_CLASS}.markUsed($_);"),
        ("selectWindow", "after", f"{HOOK_CLASS}.markUsed(ij.WindowManager.getCurrentImage());"),
    ],
    "ij.plugin.filter.PlugInFilterRunner": [
        ("checkImagePlus", "before", f"{HOOK_CLASS}.markUsed($1);")
    ],
    "ij.plugin.ImageCalculator": [
        (method, "before", f"{HOOK_CLASS}.markUsed($1); {HOOK_CLASS}.markUsed($2);")
        for method in ("doOperation/2", "doStackOperation/2")
    ],
    "ij.ImageJ": [
        ("quit", "body", f"{_format_hook_call('quit')};"),
        ("configureProxy", "body", "return;"),
    ],
    "ij.Executer": [("runCommand", "catch", f"{_format_hook_call('exception', '$e')}; throw $e;")],
    "ij.Prefs": [("loadPreferences", "body", "return;"), ("savePreferences", "body", "return;")],
    "ij.ImagePlus": [
        ("show/1", "before", f"{_format_hook_call('image_shown', '$0')};"),
        ("waitTillActivated", "body", "ij.WindowManager.setCurrentWindow(win);"),
    ],
    "ij.macro.Interpreter": [("showError", "body", f"{_format_hook_call('error', '$2', '$0')};")],
    "ij.macro.Functions": [
        ("getBoolean", "before", f"{_format_hook_call('before_get_boolean')};"),
        ("exit", "before", f"{_format_hook_call('before_exit')};"),
    ],
    "ij.plugin.Macro_Runner": [
        ("runJavaScript", "before", f"{_format_hook_call('script', '$1')};"),
        ("downloadJar", "body", f"{_format_hook_call('download', '$1')}; return false;"),
    ],
    "ij.plugin.frame.RoiManager": [
        (method, "before", f"{_format_hook_call('before_rois_cleared', '$0')};")
        for method in ("reset", "delete", "close")
    ],
    "ij.gui.ImageWindow": [
        ("", "add", "public void toFront() { ij.WindowManager.setCurrentWindow(this); }"),
        ("", "add", "public void show() { super.show(); if (imp != null) imp.setActivated(); }"),
    ],
    **{
        name: [("", "add", "public void toFront() { ij.WindowManager.setWindow(this); }")]
        for name in (
            "ij.text.TextWindow",
            "ij.plugin.frame.PlugInFrame",
            "ij.plugin.frame.PlugInDialog",
        )
    },
    "ij.gui.GenericDialog": [
        (
            "",
            "add",
            f"public void show() {{ {_format_hook_call('generic_dialog', 'this')}; "
            "wasOKed = true; dispose(); }",
        ),
        (
            "addDirectoryField/3",
            "after",
            '((java.awt.Component) stringField.lastElement()).setName("folder");',
        ),
        (
            "addFileField/3",
            "after",
            '((java.awt.Component) stringField.lastElement()).setName("file");',
        ),
    ],
    "ij.gui.NonBlockingGenericDialog": [("showDialog", "body", "super.showDialog();")],
    "ij.gui.YesNoCancelDialog": [
        (
            "",
            "add",
            f"public void show() {{ String reply = {_format_hook_call('yes_no_dialog', 'this')}; "
            'yesPressed = "1".equals(reply); dispose(); }',
        ),
    ],
    "ij.gui.WaitForUserDialog": [
        ("show", "body", f"{_format_hook_call('pause', '$0')}; dispose();")
    ],
    "ij.gui.HTMLDialog": [("", "add", "public void show() { dispose(); }")],
    "ij.gui.MessageDialog": [("", "add", "public void show() { dispose(); }")],
    "ij.io.DirectoryChooser": [
        ("getDirectoryUsingJFileChooser", "body", _DIRECTORY_DIALOG_BODY),
        ("getDirectoryUsingFileDialog", "body", _DIRECTORY_DIALOG_BODY),
    ],
    "ij.io.OpenDialog": [
        (name, "body", _format_file_dialog_body("open_dialog")) for name in ("open", "jOpen")
    ],
    "ij.io.SaveDialog": [
        (name, "body", _format_file_dialog_body("save_dialog")) for name in ("save", "jSave")
    ],
    # Window.dispose waits for the event thread, which may be waiting for its caller.
    f"{_CACIO_PACKAGE}.peer.ProxyWindow": [
        ("", "add", "public void dispose() { removeNotify(); }")
    ],
    # The original fails on setMenuBar(null), which every window calls when it closes.
    f"{_CACIO_PACKAGE}.peer.CacioFramePeer": [("setMenuBar", "body", "return;")],
    # Otherwise every menu, and its window, would leak.
    f"{_CACIO_PACKAGE}.peer.CacioMenuComponentPeer": [
        ("dispose", "body", f"{_CACIO_PACKAGE}.peer.CacioToolkit.disposePeer(getAWTMenu(), this);")
    ],
    # The toolkit reports ImageJ's own changes to a checkbox or choice as user input.
    **{
        f"{_CACIO_PACKAGE}.peer.Cacio{name}": [("itemStateChanged", "body", "return;")]
        for name in (
            "CheckboxMenuItemPeer$ProxyListener",
            "CheckboxPeer$SwingCheckboxListener",
            "ChoicePeer$TrampolineListener",
        )
    },
    # Any other modal dialog, such as a plugin's custom one, would block.
    f"{_CACIO_PACKAGE}.peer.CacioComponentPeer": [
        (
            "setVisible",
            "before",
            "if ($1 && getAWTComponent() instanceof java.awt.Dialog && "
            f"((java.awt.Dialog) getAWTComponent()).isModal()) "
            f"{_format_hook_call('modal_window', 'getAWTComponent()')};",
        ),
    ],
}
_JAVA_11_CLASS_VERSION = 55


def write_patches(directory: Path, originals: list[Path], toolkit: list[Path]) -> None:
    """Write the patched classes to `directory`. Java must not have loaded any of them yet."""
    pool = get_java_class("javassist.ClassPool")(False)
    for jar in (*originals, *toolkit):
        pool.appendClassPath(str(jar))
    pool.appendSystemPath()
    classes = [_create_class(pool, name, *parts) for name, parts in _NEW_CLASSES.items()]
    for name, class_patches in _PATCHES.items():
        classes.append(target := pool.get(name))
        for method, operation, source in class_patches:
            _patch_method(target, method, operation, source)
    # The toolkit was compiled for Java 17, but uses nothing that Java 11 lacks. It also registers
    # with a class that Java 24 removed, and that only a real screen needs.
    for jar in toolkit:
        for toolkit_class in map(pool.get, list_class_names(jar)):
            toolkit_class.replaceClassName("sun.security.action.GetPropertyAction", _PROPERTY_CLASS)
            classes.append(toolkit_class)
    environment_class = pool.get(f"{_CACIO_PACKAGE}.ctc.CTCGraphicsEnvironment")
    environment_class.getDeclaredConstructors()[0].setBody("super();")
    for java_class in {java_class.getName(): java_class for java_class in classes}.values():
        class_file = java_class.getClassFile()
        class_file.setMajorVersion(min(class_file.getMajorVersion(), _JAVA_11_CLASS_VERSION))
        java_class.writeFile(str(directory))


def _create_class(pool: Any, name: str, parent: str, *members: str) -> Any:
    new_class = pool.makeClass(name)
    base = pool.get(parent)
    (new_class.addInterface if base.isInterface() else new_class.setSuperclass)(base)
    for member in members:
        if member.endswith(";"):
            new_class.addField(get_java_class("javassist.CtField").make(member, new_class))
        elif member.startswith(f"public {new_class.getSimpleName()}("):
            new_class.addConstructor(
                get_java_class("javassist.CtNewConstructor").make(member, new_class)
            )
        else:
            new_class.addMethod(get_java_class("javassist.CtNewMethod").make(member, new_class))
    return new_class


def _patch_method(target: Any, signature: str, operation: str, source: str) -> None:
    if operation == "add":
        target.addMethod(get_java_class("javassist.CtNewMethod").make(source, target))
    for method in _find_methods(target, signature):
        match operation:
            case "before":
                method.insertBefore(source)
            case "after":
                method.insertAfter(source)
            case "catch":
                method.addCatch(f"{{ {source} }}", target.getClassPool().get("java.lang.Throwable"))
            case "body" if source == "return;" and method.getReturnType().getName() == "boolean":
                method.setBody("return false;")
            case "body":
                method.setBody(f"{{ {source} }}")


def _find_methods(target: Any, signature: str) -> Iterator[Any]:
    """Yield the overloads that match `signature`: `name`, or `name/2` for two parameters."""
    name, _, parameter_count = signature.partition("/")
    for method in target.getDeclaredMethods():
        if method.getName() == name and parameter_count in (
            "",
            str(len(method.getParameterTypes())),
        ):
            yield method
